"""Every function that an expression can call: CEL's own, its extensions, and Kubernetes' libraries."""

from apiserver.cel.library import authorizer, collections, named_formats, network, operators, ordered, strings, times
from apiserver.cel.library.table import DECLARED, TYPE_NAMES, dispatcher

__all__ = [
    "DECLARED",
    "TYPE_NAMES",
    "authorizer",
    "collections",
    "dispatcher",
    "named_formats",
    "network",
    "operators",
    "ordered",
    "strings",
    "times",
]
