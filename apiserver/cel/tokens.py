"""Splits an expression into words, signs and literals."""

import math
import re
from typing import Any, NamedTuple

from apiserver.cel import ExpressionError
from apiserver.cel.values import UInt

_TOKEN = re.compile(
    r"""(?P<space>[ \t\r\n\f]+|//[^\n]*)
      | (?P<text>[bB]?(?:
            [rR](?:\"{3}.*?\"{3} | '{3}.*?'{3} | "[^"\r\n]*" | '[^'\r\n]*')
          | \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3}
          | "(?:\\.|[^\\"\r\n])*+" | '(?:\\.|[^\\'\r\n])*+'
        ))
      | (?P<word>[A-Za-z_]\w*)
      | (?P<double>\d*+\.\d+(?:[eE][-+]?\d+)? | \d++[eE][-+]?\d+)
      | (?P<integer>(?:0x[\da-fA-F]+|\d+)[uU]?)
      | (?P<sign>==|!=|<=|>=|&&|\|\||[-+*/%!<>?:.,()\[\]{}])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"""\\([xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|.)""", re.DOTALL | re.ASCII)
_ESCAPED = dict(zip("abfnrtv\"'\\?`", "\a\b\f\n\r\t\v\"'\\?`", strict=True))
_LITERAL_WORDS = {"true": True, "false": False, "null": None}
_MOST_DIGITS = 100


class Token(NamedTuple):
    # "word", "number" for one that can take a minus, "literal" for any other, "end", or the sign itself.
    kind: str
    text: str
    position: int
    value: Any = None


def tokens_of(source: str) -> list[Token]:
    """Raises ExpressionError."""
    tokens = []
    position = 0
    while position < len(source):
        found = _TOKEN.match(source, position)
        if not found:
            raise ExpressionError(position, f"Syntax error: token recognition error at: {source[position]!r}")
        if found.lastgroup != "space":
            try:
                tokens.append(_token(found.lastgroup, found[0], position))
            except ValueError as error:
                raise ExpressionError(position, f"Syntax error: {error}") from None
        position = found.end()
    tokens.append(Token("end", "<EOF>", position))
    return tokens


def _token(group: str | None, text: str, position: int) -> Token:
    if group == "sign" or text == "in":
        return Token(text, text, position)
    if text in _LITERAL_WORDS:
        return Token("literal", text, position, _LITERAL_WORDS[text])
    if group == "word":
        return Token("word", text, position)
    if group == "text":
        return Token("literal", text, position, _text(text))
    if group == "double":
        return Token("number", text, position, _double(text))
    if text[-1] in "uU":
        return Token("literal", text, position, UInt(_integer(text[:-1])))
    return Token("number", text, position, _integer(text))


def _double(text: str) -> float:
    if math.isinf(float(text)):
        raise ValueError("invalid double literal")
    return float(text)


def _integer(text: str) -> int:
    base = 16 if text.startswith("0x") else 10
    if len(text) > _MOST_DIGITS or int(text, base) >= 2**64:
        raise ValueError("invalid int literal")
    return int(text, base)


def _text(literal: str) -> str | bytes:
    quoted = literal.lstrip("bBrR")
    prefix = literal[: -len(quoted)].lower()
    marks = 3 if quoted[:3] in ('"""', "'''") else 1
    body = re.sub(r"\r\n?", "\n", quoted[marks:-marks])
    if prefix == "br":
        return body.encode()
    if prefix == "r":
        return body
    if prefix == "b":
        # In Latin-1, a character is a byte.
        return _ESCAPE.sub(_escaped_byte, body.encode().decode("latin-1")).encode("latin-1")
    return _ESCAPE.sub(_escaped_character, body)


def _escaped_byte(escape: re.Match[str]) -> str:
    if escape[1][0] in "uU":
        raise ValueError("bytes cannot hold a Unicode escape")
    return _escaped_character(escape)


def _escaped_character(escape: re.Match[str]) -> str:
    text = escape[1]
    if text in _ESCAPED:
        return _ESCAPED[text]
    if len(text) == 1:
        raise ValueError(f"{escape[0]} is not an escape sequence")
    number = int(text, 8) if text[0] in "0123" else int(text[1:], 16)
    if number > 0x10FFFF or 0xD800 <= number <= 0xDFFF:
        raise ValueError(f"{escape[0]} is not a Unicode character")
    return chr(number)
