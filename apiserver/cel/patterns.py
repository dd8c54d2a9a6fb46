"""Users' regular expressions: Go's dialect, matched in linear time and charged to the budget."""

from functools import lru_cache
from itertools import islice

import re2

from apiserver.cel.budget import spend

# At worst a match takes a step for each byte of text and each instruction. This many steps are one unit of cost.
_STEPS_PER_UNIT = 200


class Pattern:
    def __init__(self, source: str) -> None:
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        try:
            # As bytes, since the binding spends most of its time on offsets when given text.
            self._compiled = re2.compile(source.encode(), options)
        except re2.error as error:
            why = error.args[0]
            raise ValueError(why.decode(errors="replace") if isinstance(why, bytes) else why) from None
        self.size: int = self._compiled.programsize

    def occurs_in(self, text: str) -> bool:
        spend(10 + len(text) * self.size // _STEPS_PER_UNIT)
        return self._compiled.search(text.encode()) is not None

    def find_all(self, text: str, limit: int = -1) -> list[str]:
        found = []
        end = -1
        spend(10 + len(text) * self.size // _STEPS_PER_UNIT)
        for match in islice(self._compiled.finditer(text.encode()), None if limit < 0 else limit):
            spend(10)
            # Go skips an empty match that touches the one before.
            if match.end() > end:
                found.append(match.group().decode(errors="ignore"))
            end = match.end()
        return found


@lru_cache(maxsize=512)
def pattern(source: str) -> Pattern:
    """Raises ValueError."""
    compiled = Pattern(source)
    spend(compiled.size)
    return compiled
