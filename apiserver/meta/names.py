"""Checks for the forms that names, label keys and label values take."""

import os
import re
from functools import lru_cache

from apiserver.meta.checks import entries, matches
from apiserver.meta.features import by_gate
from apiserver.meta.problems import Problems, invalid

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_ENDS = "and must start and end with an alphanumeric character"

dns_label = matches(_LABEL, f"a lowercase RFC 1123 label must consist of a-z, 0-9 or '-', {_ENDS}", longest=63)
dns_subdomain = matches(
    rf"{_LABEL}(?:\.{_LABEL})*",
    f"a lowercase RFC 1123 subdomain must consist of a-z, 0-9, '-' or '.', {_ENDS}",
    longest=253,
)
dns_1035_label = matches(
    r"[a-z](?:[-a-z0-9]*[a-z0-9])?",
    "a DNS-1035 label must consist of a-z, 0-9 or '-', start with a letter, and not end with '-'",
    longest=63,
)
service_name = by_gate("RelaxedServiceNameValidation", on=dns_label, off=dns_1035_label)
label_value = matches(
    f"(?:{_WORD})?",
    f"a valid label must be empty or consist of letters, digits, '-', '_' or '.', {_ENDS}",
    longest=63,
)
config_key = matches(
    r"(?!\.\.|\.\Z)[-._a-zA-Z0-9]+",
    "a valid config key must consist of letters, digits, '-', '_' or '.', and not be '.' or start with '..'",
    longest=253,
)
_is_word = re.compile(_WORD).fullmatch
_LONGEST_QUALIFIED_NAME = 253 + 1 + 63


def qualified_name(text: str) -> Problems:
    """A label key: a short name, optionally after a DNS subdomain and a slash."""
    return _qualified_name(text) if len(text) <= _LONGEST_QUALIFIED_NAME else _qualified_name.__wrapped__(text)


# A cluster has few keys, and every write of an object has them all checked.
@lru_cache(maxsize=1024)
def _qualified_name(text: str) -> Problems:
    prefix, slash, name = text.rpartition("/")
    if slash and dns_subdomain(prefix):
        return [invalid("", text, "prefix part must be a lowercase RFC 1123 subdomain, followed by one '/'")]
    if len(name) > 63:
        return [invalid("", text, "name part must be no more than 63 characters")]
    if not _is_word(name):
        return [invalid("", text, f"name part must consist of letters, digits, '-', '_' or '.', {_ENDS}")]
    return ()


def path_segment(text: str) -> Problems:
    """The least that any name must be, since it becomes part of a URL and of a storage key."""
    if text in (".", ".."):
        return [invalid("", text, f"may not be '{text}'")]
    if "/" in text or "%" in text:
        return [invalid("", text, f"may not contain '{mark}'") for mark in "/%" if mark in text]
    return ()


labels = entries(key=qualified_name, value=label_value, keyed=False)


def new_uid() -> str:
    """A version 4 UUID, at a quarter of the cost of the uuid module's."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


# For generated names. Upstream's: no vowels, so no words, and nothing that is easily misread.
SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5


def new_suffix() -> str:
    return "".join([SUFFIX_LETTERS[byte % len(SUFFIX_LETTERS)] for byte in os.urandom(_SUFFIX_LENGTH)])
