"""The order of API versions, which matters once users can name their own."""

import re

_VERSION = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?", re.ASCII)
_MATURITY = {None: 0, "beta": 1, "alpha": 2}


def version_priority(version: str) -> tuple[int, int, int, str]:
    """Sorts as v2, v1, v2beta1, v1beta2, v1beta1, v3alpha1, and then other names by the alphabet."""
    if not (parts := _VERSION.fullmatch(version)):
        return len(_MATURITY), 0, 0, version
    return _MATURITY[parts[2]], -int(parts[1]), -int(parts[3] or 0), version
