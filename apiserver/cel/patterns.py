"""Users' regular expressions: Go's dialect, matched in linear time and charged to the budget."""

from functools import lru_cache, partial
from itertools import islice

import re2

from apiserver.cel.budget import spend
from apiserver.private_parts import private_part

# At worst a match takes a step for each byte of text and each instruction. This many steps are one unit of cost.
_STEPS_PER_UNIT = 200
# The binding's `search` takes four times as long as the match that it wraps, so `occurs_in` goes round it.
_private_part = partial(private_part, library="google-re2", needed_for="matching patterns")
_UNANCHORED = _private_part(re2, "_Anchor").UNANCHORED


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
        self._spans = _private_part(self._compiled, "_regexp").Match

    def occurs_in(self, text: str) -> bool:
        spend(10 + len(text) * self.size // _STEPS_PER_UNIT)
        encoded = text.encode()
        start: int = self._spans(_UNANCHORED, encoded, 0, len(encoded))[0][0]
        return start >= 0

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
