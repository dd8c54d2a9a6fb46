"""IP addresses, CIDRs and ports: reading them, checking them, and warning of doubtful spellings.

Older fields take what Go once took: leading zeros (read as decimal), IPv4 written inside IPv6, and bits set beyond
a prefix. `ip` and `cidr` check those fields, and refuse these spellings under StrictIPCIDRValidation.
`canonical_ip` and `canonical_cidr` check the newer ones.
"""

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from apiserver.meta.checks import between, holds, one_of
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import Problems, invalid, quote

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

# Far more than any address needs. It bounds what the caches hold.
_LONGEST = 256
_dotted = re.compile(r"(\d+)\.(\d+)\.(\d+)\.(\d+)", re.ASCII).fullmatch
_is_ipv6_text = re.compile(r"[0-9a-fA-F:.]+").fullmatch
_PADDING = re.compile(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])")
_has_padded_decimal = re.compile(r"(?:^|:)0\d+\.|[./]0\d").search
_MAPPED_PREFIX_BITS = 96
_PORT_NAME_RULES = (
    (re.compile(r".{0,15}", re.DOTALL).fullmatch, "must be no more than 15 characters"),
    (re.compile(r"[-a-z0-9]+").fullmatch, "must contain only a-z, 0-9 and '-'"),
    (re.compile(r"[a-z]").search, "must contain at least one letter (a-z)"),
    (lambda name: "--" not in name, "must not contain consecutive hyphens"),
    (lambda name: name.strip("-") == name, "must not begin or end with a hyphen"),
)


def parse_ip(text: str) -> Address | None:
    """None unless the text is an address. An IPv4 address written inside IPv6 comes back as IPv4."""
    return _parse_ip(text) if len(text) <= _LONGEST else None


@lru_cache(maxsize=1024)
def _parse_ip(text: str) -> Address | None:
    try:
        if octets := _dotted(text):
            return IPv4Address(bytes(map(int, octets.groups())))
        if not _is_ipv6_text(text):
            return None
        address = IPv6Address(_PADDING.sub("", text))
    except ValueError:
        return None
    return address.ipv4_mapped or address


def parse_cidr(text: str) -> Network | None:
    """None unless the text is a CIDR. Bits beyond the prefix are cleared."""
    return _parse_cidr(text) if len(text) <= _LONGEST else None


@lru_cache(maxsize=256)
def _parse_cidr(text: str) -> Network | None:
    written, _, length = text.partition("/")
    address = parse_ip(written)
    if address is None or not (length.isascii() and length.isdigit()):
        return None
    bits = int(length)
    if address.version == 4 and ":" in written:
        if bits < _MAPPED_PREFIX_BITS:
            address = IPv6Address(f"::ffff:{address}")
        else:
            bits -= _MAPPED_PREFIX_BITS
    return ip_network((address, bits), strict=False) if bits <= address.max_prefixlen else None


def family(parsed: Address | Network | None) -> str:
    """`IPv4` or `IPv6`, and empty for what could not be parsed."""
    return "" if parsed is None else f"IPv{parsed.version}"


def _is_nonstandard(text: str) -> bool:
    address = parse_ip(text.partition("/")[0])
    return bool(_has_padded_decimal(text)) or (":" in text and family(address) == "IPv4")


_any_ip = holds(
    lambda text: parse_ip(text) is not None, "must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff"
)
_any_cidr = holds(
    lambda text: parse_cidr(text) is not None, "must be a valid CIDR, such as 10.9.8.0/24 or 2001:db8::/64"
)
_PADDED = "must not have leading 0s"
_MAPPED = "must not be an IPv4-mapped IPv6 address"
_BEYOND_PREFIX = "must not have bits set beyond the prefix length"
# An update is not refused for these, if the old object has the same value.
STRICT_ONLY = (_PADDED, _MAPPED, _BEYOND_PREFIX)


def _strict_spelling(text: str) -> Problems:
    if _has_padded_decimal(text):
        return [invalid("", text, _PADDED)]
    return [invalid("", text, _MAPPED)] if _is_nonstandard(text) else ()


def ip(text: str) -> Problems:
    return _any_ip(text) or (_strict_spelling(text) if feature_is_on("StrictIPCIDRValidation") else ())


def cidr(text: str) -> Problems:
    network = parse_cidr(text)
    if network is None or not feature_is_on("StrictIPCIDRValidation"):
        return _any_cidr(text)
    has_host_bits = parse_ip(text.partition("/")[0]) != network.network_address
    return _strict_spelling(text) or ([invalid("", text, _BEYOND_PREFIX)] if has_host_bits else ())


def _canonical(text: str, parsed: Address | Network) -> Problems:
    return () if text == str(parsed) else [invalid("", text, f"must be in canonical form ({quote(str(parsed))})")]


def canonical_ip(text: str) -> Problems:
    return _any_ip(text) if (address := parse_ip(text)) is None else _canonical(text, address)


def canonical_cidr(text: str) -> Problems:
    return _any_cidr(text) if (network := parse_cidr(text)) is None else _canonical(text, network)


def routable_ip(text: str) -> Problems:
    """An address to which a Service may send traffic."""
    address = parse_ip(text)
    if (problems := ip(text)) or address is None:
        return problems
    first, second = address.packed[:2]
    local_multicast = address.packed[:3] == b"\xe0\0\0" if address.version == 4 else (first, second & 15) == (255, 2)
    ranges = {
        "unspecified": address.is_unspecified,
        "in the loopback range": address.is_loopback,
        "in the link-local range": address.is_link_local,
        "in the link-local multicast range": local_multicast,
    }
    return [invalid("", text, f"may not be {name}") for name, is_in in ranges.items() if is_in]


def ip_warnings(path: str, text: str) -> list[str]:
    if ":" not in text and not _has_padded_decimal(text):
        return []  # Only leading zeros can make an IPv4 address doubtful.
    if (address := parse_ip(text)) is None or text == str(address) or minor_version() < 33:
        return []
    if _is_nonstandard(text):
        return [f"{path}: non-standard IP address {quote(text)} may be refused in future: use {quote(str(address))}"]
    return [f"{path}: IPv6 address {quote(text)} should be in canonical form ({quote(str(address))})"]


def cidr_warnings(path: str, text: str) -> list[str]:
    if (network := parse_cidr(text)) is None or text == str(network) or minor_version() < 33:
        return []
    found = []
    wanted = quote(str(network))
    if parse_ip(text.partition("/")[0]) != network.network_address:
        found.append(f"{path}: CIDR {quote(text)} is ambiguous: it could mean {wanted} or a single address")
    if _is_nonstandard(text):
        found.append(f"{path}: non-standard CIDR {quote(text)} may be refused in future: use {wanted}")
    return found or [f"{path}: IPv6 CIDR {quote(text)} should be in canonical form ({wanted})"]


port_number = between(1, 65535)
protocol = one_of("SCTP", "TCP", "UDP")


_is_plain_port_name = re.compile(r"[a-z][a-z0-9]{0,14}").fullmatch


def port_name(name: str) -> Problems:
    if _is_plain_port_name(name):
        return ()
    return [invalid("", name, why) for test, why in _PORT_NAME_RULES if not test(name)]


def port_number_or_name(port: int | str) -> Problems:
    return port_name(port) if isinstance(port, str) else port_number(port)
