"""The rules of meta.v1 conditions, which the statuses of several kinds hold."""

from apiserver.meta import names
from apiserver.meta.checks import all_of, each, fields, matches, max_bytes, non_negative, one_of, required, unique

_reason = matches(
    r"[A-Za-z](?:[A-Za-z0-9_,:]*[A-Za-z0-9_])?",
    "a condition reason must start with a letter, and consist of letters, digits, '_', ',' or ':'",
)
conditions = all_of(
    unique("type"),
    each(
        fields(
            type=names.qualified_name,
            status=one_of("True", "False", "Unknown"),
            observedGeneration=non_negative,
            lastTransitionTime=required(),
            reason=required(_reason, max_bytes(1024)),
            message=max_bytes(32 * 1024),
        )
    ),
)
