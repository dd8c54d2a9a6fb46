"""Kubernetes' libraries for URLs, IP addresses and CIDR ranges."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, quote

from apiserver.catalog.custom_formats import parse_uri
from apiserver.cel.budget import spend
from apiserver.cel.library.table import Function, define, opaque, succeeds

_LINK_LOCAL_MULTICAST = ipaddress.ip_network("224.0.0.0/24")
_LONGEST_ADDRESS = 45


@opaque
@dataclass(frozen=True)
class URL:
    parts: SplitResult

    @property
    def host(self) -> str:
        return self.parts.netloc.rpartition("@")[2]

    def split_host(self) -> tuple[str, str]:
        name, colon, port = self.host.rpartition(":")
        name, port = (name, port) if colon and "]" not in port else (self.host, "")
        return name.strip("[]"), port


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


def _url(text: str) -> URL:
    spend(10 + len(text) // 10)
    return URL(parse_uri(text))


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
define("isURL(string): bool", succeeds(_url))
define("URL .getScheme(): string", lambda url: url.parts.scheme)
define("URL .getHost(): string", lambda url: url.host)
define("URL .getHostname(): string", lambda url: url.split_host()[0])
define("URL .getPort(): string", lambda url: url.split_host()[1])
define("URL .getEscapedPath(): string", _of_url(lambda url: quote(url.parts.path, "/%$&+,:;=@!'()*[]")))
define("URL .getQuery(): map<list<string>>", _of_url(lambda url: parse_qs(url.parts.query, keep_blank_values=True)))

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
