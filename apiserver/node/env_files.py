"""Reads the file that a `fileKeyRef` names. It follows `ParseEnv` in pkg/kubelet/util/env/env_util.go."""

import re

# From this version on, a value must be in single quotes, as a POSIX shell would read it.
_FIRST_QUOTED = 35
_SKIPPED = r"[ \t]*(?:#.*)?(?:\n|\Z)"
_PLAIN = re.compile(rf"{_SKIPPED}|(?P<name>[^=\n]*)=(?P<value>.*)(?:\n|\Z)")
_QUOTED = re.compile(
    rf"{_SKIPPED}|[ \t]*+(?P<name>[^=\n]*[^=\s])=(?:'(?P<value>[^']*)'|(?=[ \t]))(?:[ \t]+(?:#.*)?)?(?:\n|\Z)"
)


def value_in(text: str, key: str, minor_version: int) -> str:
    """The first value of the key, or nothing. Raises ValueError for a line before it that makes no sense."""
    is_quoted = minor_version >= _FIRST_QUOTED
    text = text.replace("\r\n", "\n")
    position = 0
    while position < len(text):
        line = (_QUOTED if is_quoted else _PLAIN).match(text, position)
        if line is None:
            number = text.count("\n", 0, position) + 1
            form = "NAME='value', in single quotes" if is_quoted else "NAME=value"
            raise ValueError(f"line {number} must have the form {form}")
        if line["name"] and line["name"].strip() == key:
            return (line["value"] or "") if is_quoted else line["value"].strip()
        position = line.end()
    return ""
