"""Reads the values that have no fields of their own: checks each one's type, and spells it canonically."""

import base64
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from apiserver.catalog.schema import Form, Schema
from apiserver.meta.problems import quote
from apiserver.meta.quantity import canonical
from apiserver.meta.times import format_time, parse_time

JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "bool", int: "number", float: "number"}
_GO_TYPES = {Form.BOOLEAN: "bool", Form.DOUBLE: "float64", Form.BYTES: "[]uint8", Form.QUANTITY: "resource.Quantity"}
_Reader = Callable[[Any, list[str]], Any]
_USUAL_TIME_LENGTH = len("2000-01-01T00:00:00.000000+00:00")


class MismatchError(Exception):
    """A value does not fit its schema."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why
        self.path = ""

    def under(self, step: str) -> "MismatchError":
        self.path = step + self.path
        return self

    def in_field(self, struct: Schema, name: str) -> "MismatchError":
        """As `under`, for a field of a built-in type."""
        return self.under(f".{name}")

    def __str__(self) -> str:
        return f"{self.path.lstrip('.')}: {self.why}" if self.path else self.why


class WrongTypeError(MismatchError):
    """Worded as Go's UnmarshalTypeError, which clients match on. The exact path follows, since Go's has no indexes."""

    def __init__(self, found: str, go_type: str) -> None:
        super().__init__(f"cannot unmarshal {found} into Go value of type {go_type}")
        self._found = found
        self._go_type = go_type
        self._struct = ""
        self._fields = ""

    def in_field(self, struct: Schema, name: str) -> MismatchError:
        self._struct = self._struct or struct.name.rpartition(".")[2]
        self._fields = f".{name}{self._fields}"
        return super().in_field(struct, name)

    def __str__(self) -> str:
        if not self._struct:
            return super().__str__()
        target = f"Go struct field {self._struct}{self._fields} of type {self._go_type}"
        return f"json: cannot unmarshal {self._found} into {target} (at {self.path.lstrip('.')})"


def mismatch(value: Any, go_type: str) -> MismatchError:
    return WrongTypeError(JSON_TYPES.get(type(value), "null"), go_type)


def go_type_of(schema: Schema) -> str:
    """As Go prints it, such as `[]v1.Container`. The schemas do not keep the names of string types."""
    if schema.name:
        return schema.name.partition(".")[2]
    if schema.items:
        return ("[]" if schema.form is Form.LIST else "map[string]") + go_type_of(schema.items)
    return _GO_TYPES.get(schema.form, schema.form)


def _typed(go_type: str, *types: type, convert: Callable[[Any], Any] | None = None) -> _Reader:
    def read(value: Any, _: list[str]) -> Any:
        if type(value) not in types:
            raise mismatch(value, go_type)
        try:
            return convert(value) if convert else value
        except (ValueError, OverflowError) as error:
            raise MismatchError(str(error)) from None

    return read


def _integer(bits: int, *, or_string: bool = False) -> _Reader:
    bound = 2 ** (bits - 1)

    def read(value: Any, _: list[str]) -> Any:
        if (type(value) is int and -bound <= value < bound) or (or_string and type(value) is str):
            return value
        if type(value) in (int, float):
            raise WrongTypeError(f"number {quote(value)}", f"int{bits}")
        raise mismatch(value, f"int{bits}")

    return read


def _base64(value: str | list[Any]) -> str:
    if isinstance(value, list):
        if any(type(item) is not int for item in value):
            raise ValueError("a list of bytes must hold numbers")
        return base64.b64encode(bytes(value)).decode()
    try:
        raw = base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise ValueError("illegal base64 data") from None
    return base64.b64encode(raw).decode()


def _time(text: str, *, micro: bool = False) -> str | None:
    return _spelled_time(text, micro) if len(text) <= _USUAL_TIME_LENGTH else _spelled_time.__wrapped__(text, micro)


# An object's times come back with every write of it.
@lru_cache(maxsize=1024)
def _spelled_time(text: str, micro: bool) -> str | None:
    if micro and not (text[19:20] == "." and text[20:26].isdigit() and not text[26:27].isdigit()):
        raise ValueError(f"the time {text[:80]!r} must have six digits after the seconds")
    spelled = format_time(parse_time(text), micro=micro)
    return None if spelled.startswith("0001-01-01T00:00:00") else spelled  # Go's zero time is null.


def _whole(number: float) -> float:
    """Go writes 5.0 as 5."""
    return int(number) if float(number).is_integer() and abs(number) < 2**63 else float(number)


def _anything(value: Any, _: list[str]) -> Any:
    return value


READERS: dict[Form, _Reader] = {
    Form.STRING: _typed("string", str),
    Form.BOOLEAN: _typed("bool", bool),
    Form.INT32: _integer(32),
    Form.INT64: _integer(64),
    Form.INT_OR_STRING: _integer(32, or_string=True),
    Form.DOUBLE: _typed("float64", int, float, convert=_whole),
    Form.BYTES: _typed("[]uint8", str, list, convert=_base64),
    Form.QUANTITY: _typed("resource.Quantity", str, int, float, convert=lambda value: canonical(str(value).strip())),
    Form.TIME: _typed("string", str, convert=_time),
    Form.MICRO_TIME: _typed("string", str, convert=lambda text: _time(text, micro=True)),
    Form.DURATION: _typed("string", str),
    Form.JSON: _anything,
    Form.RAW: _anything,
    Form.FIELDS: _anything,
}
# Every other form's zero is null.
ZEROS: dict[Form, Any] = {
    Form.STRING: "",
    Form.BOOLEAN: False,
    Form.INT32: 0,
    Form.INT64: 0,
    Form.DOUBLE: 0,
    Form.INT_OR_STRING: 0,
    Form.QUANTITY: "0",
    Form.DURATION: "0s",
}
