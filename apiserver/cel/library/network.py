"""Kubernetes' libraries for URLs, IP addresses and CIDR ranges."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, quote, unquote, unquote_to_bytes

from apiserver.catalog.custom_formats import BAD_ESCAPE, parse_uri
from apiserver.cel.budget import spend
from apiserver.cel.library.table import Function, define, opaque, succeeds

_LINK_LOCAL_MULTICAST = ipaddress.ip_network("224.0.0.0/24")
_LONGEST_ADDRESS = 45
_BARE_IN_PATHS = "/$&+,:;=@"


@opaque
@dataclass(frozen=True)
class URL:
    parts: SplitResult

    @property
    def host(self) -> str:
        return unquote(self.parts.netloc.rpartition("@")[2])

    def split_host(self) -> tuple[str, str]:
        name, colon, port = self.host.rpartition(":")
        if not colon or "]" in port:
            return self.host.strip("[]"), ""
        return name.strip("[]"), port

    def escaped_path(self) -> str:
        """As it was written, unless something in it needs an escape. Then all of it is escaped anew."""
        path = self.parts.path
        if quote(path, _BARE_IN_PATHS + "%!'()*[]") == path:
            return path
        return quote(unquote_to_bytes(path), _BARE_IN_PATHS)

    def query(self) -> dict[str, list[str]]:
        """Go passes over the pairs that it cannot read."""
        pairs = [pair for pair in self.parts.query.split("&") if ";" not in pair and not BAD_ESCAPE.search(pair)]
        return parse_qs("&".join(pairs), keep_blank_values=True)


@opaque
@dataclass(frozen=True)
class IP:
    address: ipaddress.IPv4Address | ipaddress.IPv6Address

    def is_link_local_multicast(self) -> bool:
        packed = self.address.packed
        return self.address in _LINK_LOCAL_MULTICAST or (len(packed) == 16 and packed[0] == 255 and packed[1] & 15 == 2)

    def is_global_unicast(self) -> bool:
        address = self.address
        special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
        return not special and address.packed != b"\xff" * 4


@opaque
@dataclass(frozen=True)
class CIDR:
    ip: IP
    length: int

    @property
    def network(self) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
        return ipaddress.ip_network((self.ip.address, self.length), strict=False)

    def contains_ip(self, ip: IP | str) -> bool:
        return (_ip(ip) if isinstance(ip, str) else ip).address in self.network

    def contains_cidr(self, other: "CIDR | str") -> bool:
        other = _cidr(other) if isinstance(other, str) else other
        return other.length >= self.length and self.contains_ip(other.ip)


def _request_uri(text: str) -> SplitResult:
    spend(10 + len(text) // 10)
    return parse_uri(text)


def _url(text: str) -> URL:
    """It has to pass as a request's URI, and is then read as a link, in which `#` and a leading `//` are special."""
    _request_uri(text)
    address, _, fragment = text.partition("#")
    if BAD_ESCAPE.search(fragment):
        raise ValueError("the URL's fragment has an invalid escape")
    if address.startswith("//") and not address.startswith("///"):
        return URL(parse_uri(f"any:{address}")._replace(scheme="", fragment=fragment))
    return URL(parse_uri(address)._replace(fragment=fragment))


def _ip(text: str) -> IP:
    spend(10)
    address = ipaddress.ip_address(text[: _LONGEST_ADDRESS + 1])
    if "%" in text or (address.version == 6 and address.ipv4_mapped):
        raise ValueError("an IP address may neither have a zone nor be an IPv4-mapped one")
    return IP(address)


def _cidr(text: str) -> CIDR:
    address, _, length = text.partition("/")
    ip = _ip(address)
    if not re.fullmatch("0|[1-9][0-9]{0,2}", length) or int(length) > ip.address.max_prefixlen:
        raise ValueError("a CIDR range must end in a valid prefix length")
    return CIDR(ip, int(length))


def _of_url(read: Function) -> Function:
    def call(url: URL) -> object:
        spend(sum(map(len, url.parts)) // 10)
        return read(url)

    return call


define("url(string): URL", _url)
define("isURL(string): bool", succeeds(_request_uri))
define("URL .getScheme(): string", lambda url: url.parts.scheme)
define("URL .getHost(): string", lambda url: url.host)
define("URL .getHostname(): string", lambda url: url.split_host()[0])
define("URL .getPort(): string", lambda url: url.split_host()[1])
define("URL .getEscapedPath(): string", _of_url(URL.escaped_path))
define("URL .getQuery(): map<string,list<string>>", _of_url(URL.query))

define("ip(string): IP", _ip)
define("isIP(string): bool", succeeds(_ip))
define("ip.isCanonical(string): bool", lambda text: str(_ip(text).address) == text)
define("string(IP): string", lambda ip: str(ip.address))
define("IP .family(): int", lambda ip: ip.address.version)
define("IP .isUnspecified(): bool", lambda ip: ip.address.is_unspecified)
define("IP .isLoopback(): bool", lambda ip: ip.address.is_loopback)
define("IP .isLinkLocalUnicast(): bool", lambda ip: ip.address.is_link_local)
define("IP .isLinkLocalMulticast(): bool", IP.is_link_local_multicast)
define("IP .isGlobalUnicast(): bool", IP.is_global_unicast)

define("cidr(string): CIDR", _cidr)
define("isCIDR(string): bool", succeeds(_cidr))
define("string(CIDR): string", lambda cidr: f"{cidr.ip.address}/{cidr.length}")
define("CIDR .ip(): IP", lambda cidr: cidr.ip)
define("CIDR .prefixLength(): int", lambda cidr: cidr.length)
define("CIDR .masked(): CIDR", lambda cidr: CIDR(IP(cidr.network.network_address), cidr.length))
define("CIDR .containsIP(IP|string): bool", CIDR.contains_ip)
define("CIDR .containsCIDR(CIDR|string): bool", CIDR.contains_cidr)
