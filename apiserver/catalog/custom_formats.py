"""The string formats that a custom resource's schema can name, each as a test of text."""

import ipaddress
import re
from collections.abc import Callable
from datetime import date
from urllib.parse import SplitResult

from apiserver.meta import names
from apiserver.meta.durations import LONGEST_DURATION, SECOND, go_duration_nanos
from apiserver.meta.features import minor_version

Test = Callable[[str], object]

# Beyond Go's: each unit's abbreviations, and how its full name starts.
_SPOKEN_UNITS = [
    (("ns",), "nano", 1),
    (("us", "µs"), "micro", 10**3),
    (("ms",), "milli", 10**6),
    (("s",), "sec", SECOND),
    (("m",), "min", 60 * SECOND),
    (("h", "hr"), "hour", 3600 * SECOND),
    (("d",), "day", 86400 * SECOND),
    (("w", "wk"), "week", 7 * 86400 * SECOND),
]
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_TIME = re.compile(
    r"t([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(?:.(\d+))?(?:z|([+-])(\d\d):(\d\d))", re.ASCII | re.IGNORECASE
)
_URI = re.compile(r"(?:([A-Za-z][-+.A-Za-z0-9]*):(?://([^/?]*))?|(?=/))([^?]*)(?:\?(.*))?")
_USER = re.compile(r"[-\w.:~!$&'()*+,;=%@]*", re.ASCII)
_HOST = re.compile(r"""(?:[-\w.:~!$&'()*+,;=\[\]<>"\x80-\U0010ffff]|%25|%[89a-fA-F].)*+""", re.ASCII)
BAD_ESCAPE = re.compile("%(?![0-9A-Fa-f]{2})")
_ATOM = r"[^\x00-\x20\x7f()<>\[\]:;@\\,\".]+"
_ADDRESS = rf'(?:{_ATOM}(?:\.{_ATOM})*|"(?:[^"\\]|\\.)+")@(?:{_ATOM}(?:\.{_ATOM})*|\[[0-9a-fA-F.:]+\])'
_HOST_CHARACTER = r"(?:[^\W_]|[$+<=>^`|~\u2190-\u2bff\U0001f300-\U0001faff])"
_HOST_LABEL = re.compile(rf"{_HOST_CHARACTER}(?:(?:{_HOST_CHARACTER}|-){{0,61}}{_HOST_CHARACTER})?")
_BARE_HOST = re.compile(rf"{_HOST_CHARACTER}-?{_HOST_CHARACTER}{{0,62}}")
_CARD = (
    r"4\d{12}(?:\d{3})?|5[1-5]\d{14}|6(?:011|5\d\d)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|(?:2131|1800|35\d{3})\d{11}"
)
_SHADE = r"\s*(?:0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*"


def duration_nanos(text: str) -> int:
    """Also reads `3 days`. Raises ValueError."""
    try:
        return go_duration_nanos(text)
    except ValueError:
        terms = [
            int(number) * nanos
            for number, word in re.findall(r"([0-9]+)\s*([a-zµ]+)", text[:LONGEST_DURATION].lower())
            for short, start, nanos in _SPOKEN_UNITS
            if word in short or word.startswith(start)
        ]
        if not terms:
            raise
        return sum(terms)


def instant_nanos(text: str) -> int:
    """A date, or a date and a time, as nanoseconds since the epoch. Raises ValueError."""
    seconds = (_date(text[:10]).toordinal() - _EPOCH_DAY) * 86400
    if len(text) == 10:
        return seconds * SECOND
    hour, minute, second, fraction, sign, zone_hours, zone_minutes = _time_of(text).groups("0")
    offset = (int(zone_hours) * 3600 + int(zone_minutes) * 60) * (-1 if sign == "-" else 1)
    seconds += int(hour) * 3600 + int(minute) * 60 + int(second) - offset
    return seconds * SECOND + int(fraction[:9].ljust(9, "0"))


def _time_of(text: str) -> re.Match[str]:
    """What follows the date."""
    if not (time := _TIME.fullmatch(text, 10)):
        raise ValueError("not a time")
    return time


def parse_uri(text: str) -> SplitResult:
    """An absolute URI or an absolute path, as in a request, where `#` starts no fragment. Raises ValueError."""
    found = None if re.search(r"[\x00-\x1f\x7f]", text) else _URI.fullmatch(text)
    if not found and text != "*":
        raise ValueError("not an absolute URI or path")
    scheme, authority, path, query = found.groups("") if found else ("", "", text, "")
    _check_authority(authority)
    is_opaque = bool(scheme and path) and not path.startswith("/")
    if not is_opaque and BAD_ESCAPE.search(authority + path):
        raise ValueError("the URI has an invalid escape")
    return SplitResult(scheme.lower(), authority, "" if is_opaque else path, query, "")


def _check_authority(authority: str) -> None:
    user, _, host = authority.rpartition("@")
    if "[" in host:
        address, bracket, port = host.rpartition("[")[2].rpartition("]")
        ipaddress.IPv6Address(address[:100].partition("%25")[0] if bracket else "")
    else:
        port = "".join(host.rpartition(":")[1:]) if ":" in host else ""
    if not (_USER.fullmatch(user) and _HOST.fullmatch(host) and re.fullmatch("(?::[0-9]*)?", port)):
        raise ValueError("the URI's host is not valid")


def _date(text: str) -> date:
    if not _DATE.fullmatch(text):
        raise ValueError("not a date")
    return date.fromisoformat(text)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    if "%" in text or len(text) > 100:
        raise ValueError("not an IP address")
    # Upstream still takes leading zeros here.
    return ipaddress.ip_address(re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text))


def _is_cidr(text: str) -> bool:
    address, _, length = text.partition("/")
    return length.isascii() and length.isdigit() and int(length) <= _address(address).max_prefixlen


def _is_hostname(text: str) -> bool:
    if len(text.encode()) > 255:
        return False
    *labels, last = text.split(".")
    if not labels:
        return len(last) < 64 and bool(_BARE_HOST.fullmatch(last))
    return all(map(_HOST_LABEL.fullmatch, labels)) and last.isalpha() and 2 <= len(last) < 64


def _is_isbn10(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    is_shaped = bool(re.fullmatch("[0-9]{9}[0-9X]", digits))
    return is_shaped and sum(place * "0123456789X".index(digit) for place, digit in enumerate(digits, 1)) % 11 == 0


def _is_isbn13(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    is_shaped = bool(re.fullmatch("[0-9]{13}", digits))
    return is_shaped and (sum(map(int, digits[::2])) + 3 * sum(map(int, digits[1::2]))) % 10 == 0


def _is_card(text: str) -> bool:
    digits = re.sub("[^0-9]", "", text)[::-1]
    is_shaped = bool(re.fullmatch(_CARD, digits[::-1]))
    return is_shaped and (sum(map(int, digits[::2])) + sum(sum(divmod(2 * int(d), 10)) for d in digits[1::2])) % 10 == 0


def _like(pattern: str) -> Test:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def _uuid(version: str, variant: str) -> Test:
    digit = "[0-9a-f]"
    return _like(f"(?i){digit}{{8}}-?{digit}{{4}}-?{version}{digit}{{3}}-?{variant}{digit}{{3}}-?{digit}{{12}}")


def _unless_refused(test: Test) -> Test:
    def guarded(text: str) -> object:
        try:
            return test(text)
        except ValueError:
            return False

    return guarded


_PAIR = "[0-9a-fA-F]{2}"
_TESTS: dict[str, Test] = {
    "bsonobjectid": _like("[0-9a-fA-F]{24}"),
    "uri": parse_uri,
    "email": _like(rf'\s*+(?:{_ADDRESS}(?:\s*+\([^()]*\))?|(?:[^<>@",:;]|"[^"]*")*+<{_ADDRESS}>)\s*'),
    "hostname": _is_hostname,
    "ipv4": lambda text: "." in text and _address(text),
    "ipv6": lambda text: ":" in text and ipaddress.IPv6Address(text[:100].replace("%", "!")),
    "cidr": _is_cidr,
    "mac": _like(
        rf"{_PAIR}([:-]){_PAIR}(?:(?:\1{_PAIR}){{4}}|(?:\1{_PAIR}){{6}}|(?:\1{_PAIR}){{18}})"
        rf"|(?:(?:{_PAIR * 2}\.){{2,3}}|(?:{_PAIR * 2}\.){{9}}){_PAIR * 2}"
    ),
    "uuid": _uuid("[0-9a-f]", "[0-9a-f]"),
    "uuid3": _uuid("3", "[0-9a-f]"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
    "isbn": lambda text: _is_isbn10(text) or _is_isbn13(text),
    "isbn10": _is_isbn10,
    "isbn13": _is_isbn13,
    "creditcard": _is_card,
    "ssn": _like(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "hexcolor": _like("#?(?:[0-9a-fA-F]{3}){1,2}"),
    "rgbcolor": _like(rf"rgb\({_SHADE},{_SHADE},{_SHADE}\)"),
    "byte": _like("(?=.)(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"),
    "password": lambda _: True,
    "k8sshortname": lambda text: minor_version() < 34 or not names.dns_label(text),
    "k8slongname": lambda text: minor_version() < 34 or not names.dns_subdomain(text),
    "date": _date,
    "duration": lambda text: duration_nanos(text) is not None,
    "datetime": lambda text: _date(text[:10]) and _time_of(text),
}
FORMATS = {name: _unless_refused(test) for name, test in _TESTS.items()}


def format_test(name: str) -> Test | None:
    """None for a format that is not enforced. Dashes in its name do not count."""
    return FORMATS.get(name.replace("-", ""))
