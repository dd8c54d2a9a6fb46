"""Log lines as text or JSON. Whatever a user wrote stays on its line, and cannot act on the terminal."""

import json
import logging

from apiserver.meta.times import micro_timestamp

# What a record may carry in `extra`, and the field that shows it. `name` is taken by the logger's own.
_FIELDS = {
    "resource": "resource",
    "subresource": "subresource",
    "namespace": "namespace",
    "object": "name",
    "seconds": "seconds",
}


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {shown: value for key, shown in _FIELDS.items() if (value := getattr(record, key, ""))}
        time = micro_timestamp(record.created)
        level = record.levelname.lower()
        message = record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            return json.dumps(
                {"time": time, "level": level, "message": message, **fields, **({"trace": trace} if trace else {})}
            )
        pairs = [f"{key}={json.dumps(value)}" for key, value in fields.items()]
        first = " ".join([time, level, printable(message), *pairs])
        return "\n    ".join([first, *map(printable, trace.splitlines())])


def configure(style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(style))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("apiserver").setLevel(logging.INFO)
