"""Every function that an expression can call: CEL's own, its extensions, and Kubernetes' libraries."""

# Each of these adds its functions to the table as it is imported.
from apiserver.cel.library import (  # noqa: F401
    authorizer,
    collections,
    formatting,
    lists,
    named_formats,
    network,
    operators,
    ordered,
    strings,
    times,
)
from apiserver.cel.library.table import OVERLOADS, TYPE_NAMES, dispatcher

__all__ = ["OVERLOADS", "TYPE_NAMES", "dispatcher"]
