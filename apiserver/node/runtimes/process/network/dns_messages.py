"""Answers a DNS query from the zone. This is the one module that imports dnspython."""

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from apiserver.node.downward import CLUSTER_DOMAIN
from apiserver.node.runtimes.process.network.zone import Record, Zone

# CoreDNS' default.
_TTL = 5
_MOST_ALIASES = 8
_PLAIN_UDP_BYTES = 512
_TCP_BYTES = 65535
_DOMAIN = dns.name.from_text(CLUSTER_DOMAIN)
_AUTHORITY = Record("SOA", f"ns.dns.{_DOMAIN} hostmaster.{_DOMAIN} 1 7200 1800 86400 {_TTL}")


def answer(zone: Zone, wire: bytes, *, is_udp: bool) -> bytes:
    """Returns the encoded response, which is empty if the message is not a query."""
    try:
        query = dns.message.from_wire(wire)
        response = dns.message.make_response(query, recursion_available=True)
    except dns.exception.DNSException:
        return b""
    if query.opcode() != dns.opcode.QUERY:
        response.set_rcode(dns.rcode.NOTIMP)
    elif len(query.question) != 1:
        response.set_rcode(dns.rcode.FORMERR)
    elif query.question[0].rdclass != dns.rdataclass.IN:
        response.set_rcode(dns.rcode.REFUSED)
    else:
        try:
            _fill(response, zone, query.question[0].name, dns.rdatatype.to_text(query.question[0].rdtype))
        except dns.exception.DNSException:
            # The API takes some names that DNS does not, such as an externalName with too long a label.
            response.set_rcode(dns.rcode.SERVFAIL)
    most_bytes = max(query.payload, _PLAIN_UDP_BYTES) if is_udp else _TCP_BYTES
    return response.to_wire(max_size=most_bytes, prefer_truncation=True)


def _fill(response: dns.message.Message, zone: Zone, name: dns.name.Name, wanted: str) -> None:
    response.flags |= dns.flags.AA
    for _ in range(_MOST_ALIASES):
        records = [_AUTHORITY] if name == _DOMAIN else _records(zone, name)
        if records is None and not response.answer:
            response.set_rcode(dns.rcode.NXDOMAIN)
        found = [record for record in records or () if record.type in (wanted, "CNAME")]
        if not found:
            break
        _add(response.answer, name, found)
        if found[0].type == wanted:
            break
        name = dns.name.from_text(found[0].text)
    if not response.answer:
        _add(response.authority, _DOMAIN, [_AUTHORITY])


def _records(zone: Zone, name: dns.name.Name) -> list[Record] | None:
    return zone.records([label.lower().decode("latin-1") for label in name.labels[:-1]])


def _add(section: list[dns.rrset.RRset], name: dns.name.Name, records: list[Record]) -> None:
    """Each as a set of its own, so that an answer which is too long for UDP keeps those that fit."""
    section += [dns.rrset.from_text(name, _TTL, "IN", *record) for record in dict.fromkeys(records)]
