"""Kubernetes' shared vocabulary: errors, options, selectors, names, quantities and times."""

from typing import Any

# An API object, or a part of one, as decoded JSON.
Object = dict[str, Any]
