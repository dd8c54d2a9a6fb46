"""The network's algorithms, which need no namespace."""

import random
from ipaddress import ip_address
from types import SimpleNamespace

import dns.message
import dns.rcode
import pytest

from apiserver.node.runtimes.process.network.balancer import Affinity
from apiserver.node.runtimes.process.network.dns_messages import answer
from apiserver.node.runtimes.process.network.handshakes import with_checksum
from apiserver.node.runtimes.process.network.routes import Target
from apiserver.node.runtimes.process.network.zone import Record

CLIENT = ip_address("10.128.0.2")
FIRST, SECOND = (Target(ip_address(address), 80, "TCP") for address in ("10.128.0.3", "10.128.0.4"))


def zone_of(*records):
    return SimpleNamespace(records=lambda labels: list(records))


@pytest.mark.parametrize("length", [20, 21, 40])
@pytest.mark.parametrize("address_bytes", [4, 16])
def test_a_receiver_finds_the_checksum_right(length, address_bytes):
    generator = random.Random(length)
    addresses = generator.randbytes(2 * address_bytes)
    segment = with_checksum(addresses, generator.randbytes(length))
    covered = addresses + bytes([0, 6, 0, length]) + segment + bytes(length % 2)
    total = sum(int.from_bytes(covered[at : at + 2]) for at in range(0, len(covered), 2))
    while total > 0xFFFF:
        total = (total & 0xFFFF) + (total >> 16)
    assert total == 0xFFFF


def test_affinity_lasts_from_the_latest_connection_and_only_while_the_endpoint_does():
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    affinity = Affinity(clock)
    affinity.seconds = 10
    assert affinity.choose(CLIENT, [FIRST]) == FIRST
    for _ in range(40):
        clock.now += 9
        assert affinity.choose(CLIENT, [FIRST, SECOND]) == FIRST
    assert affinity.choose(CLIENT, [SECOND]) == SECOND

    chosen = set()
    for _ in range(40):
        clock.now += 10
        chosen.add(affinity.choose(CLIENT, [FIRST, SECOND]))
    assert chosen == {FIRST, SECOND}


def test_a_damaged_query_gets_its_own_answer_or_none():
    generator = random.Random(0)
    whole = dns.message.make_query("web.default.svc.cluster.local", "A", use_edns=0, id=7).to_wire()
    answered = 0
    for _ in range(1000):
        query = bytearray(whole[: generator.choice([len(whole), generator.randrange(1, len(whole))])])
        query[generator.randrange(len(query))] = generator.randrange(256)
        if response := answer(zone_of(Record("A", "10.0.0.80")), bytes(query), is_udp=True):
            assert response[:2] == query[:2]
            answered += 1
    assert 0 < answered < 1000


@pytest.mark.parametrize(
    ("target", "code"), [("web.default.svc.cluster.local.", dns.rcode.NOERROR), ("a" * 64 + ".", dns.rcode.SERVFAIL)]
)
def test_an_alias_of_itself_or_of_an_impossible_name_is_answered(target, code):
    query = dns.message.make_query("web.default.svc.cluster.local", "A")
    response = answer(zone_of(Record("CNAME", target)), query.to_wire(), is_udp=True)
    assert dns.message.from_wire(response).rcode() == code
