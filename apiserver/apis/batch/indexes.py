"""Sets of completion indexes, written as "1,3-5"."""

import re

_INTERVAL = re.compile(r"(\+?\d{1,18})(?:-(\+?\d{1,18}))?", re.ASCII)


def parse_indexes(text: str, completions: int) -> list[range]:
    """Raises ValueError unless the intervals rise, and stay below `completions`."""
    if not text:
        return []
    intervals: list[range] = []
    for part in text.split(","):
        if not (form := _INTERVAL.fullmatch(part)):
            raise ValueError("must be numbers and intervals such as 1,3-5")
        first = int(form[1])
        last = int(form[2] or form[1])
        if last >= completions:
            raise ValueError(f"the index {last} is too large")
        if (form[2] and first >= last) or (intervals and first < intervals[-1].stop):
            raise ValueError("must be in increasing order")
        intervals.append(range(first, last + 1))
    return intervals
