"""Warnings as Warning headers."""

from apiserver.meta.text import printable

# Upstream's bound on a response's warnings, and on each if they exceed it. Some clients refuse a longer head.
_WARNING_BYTES = 4096
_SHORTENED_WARNING = 256


def warning_headers(warnings: list[str]) -> list[tuple[str, str]]:
    headers = []
    size = 0
    distinct = list(dict.fromkeys(filter(None, warnings)))
    longest = _SHORTENED_WARNING if sum(map(len, distinct)) > _WARNING_BYTES else _WARNING_BYTES
    for warning in distinct:
        text = printable(warning[:longest])
        size += len(text)
        if size > _WARNING_BYTES:
            break
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        headers.append(("Warning", f'299 - "{escaped}"'))
    return headers
