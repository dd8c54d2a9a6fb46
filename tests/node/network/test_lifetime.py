"""The network as pods, the API server and the runtime's own processes come and go."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from apiserver.testing import ApiServer
from tests.node.network.support import ask, client_pod, server_pod, service, start, who_answers
from tests.node.support import container, pod
from tests.support.waiting import until

WAVE = 25
# It ends with a TCP connection and a UDP flow open, so that the relay must notice that the pod has gone.
VISIT = "set -e; exec 3<>/dev/tcp/web/80 4<>/dev/udp/web/80; read <&3; echo >&4; head -c1 <&4; "


@pytest.fixture
def server(bubblewrap):
    with ApiServer(nodes=2, controllers="all", runtime="process") as server:
        yield server


def descendants():
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = set()
    generation = {os.getpid()}
    while generation := {pid for pid, parent in parents.items() if parent in generation}:
        found |= generation
    return found


def links_of(pid):
    return sorted(line.split(":")[0].strip() for line in Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:])


def find_socket_maker(candidates):
    """It rests in the router's namespace, which has the other end of each pod's link."""
    for pid in candidates:
        with suppress(OSError):
            if links_of(pid) != links_of("self") and "veth0" in links_of(pid):
                return pid
    return None


def come_and_go(server, numbers):
    """Half of the pods finish, and half are killed. They have a Service of their own, too."""
    pods = []
    for number in numbers:
        visitor = container(command=["bash", "-c", VISIT + ("exec sleep 600" if number % 2 else "exit")])
        pods.append(pod(f"visitor-{number}", visitor, restartPolicy="Never", terminationGracePeriodSeconds=0))
        pods[-1]["metadata"]["labels"] = {"app": "visitor"}
    server.apply([service("visitors", app="visitor", type="NodePort"), *pods])
    for number, each in zip(numbers, pods, strict=True):
        phase = "Running" if number % 2 else "Succeeded"
        server.wait_for("pods", each["metadata"]["name"], {"status": {"phase": phase}}, timeout=120)
    for each in pods:
        server.delete("pods", each["metadata"]["name"])
    server.delete("services", "visitors")
    server.wait_for("pods", labels="app=visitor", deleted=True, timeout=120)
    server.settle(quiet=0, timeout=120)


def test_200_pods_leave_no_link_process_or_descriptor(bubblewrap):
    def held():
        return {
            "links": links_of(socket_maker),
            "processes": descendants() - others,
            "descriptors": len(os.listdir("/proc/self/fd")),
            "the socket maker's descriptors": len(os.listdir(f"/proc/{socket_maker}/fd")),
        }

    with ApiServer():
        # The first event loop of a process opens a pipe for signals, which stays.
        pass
    others = descendants()
    machines_links = links_of("self")
    descriptors = len(os.listdir("/proc/self/fd"))
    with ApiServer(nodes=2, controllers="all", runtime="process") as server:
        # Without a probe, nothing opens a socket while they are counted.
        web = server_pod("a")
        del web["spec"]["containers"][0]["readinessProbe"]
        start(server, service("web"), web)
        until(lambda: who_answers(server, "tcp", "web", client="a") == {"a"})
        socket_maker = until(lambda: find_socket_maker(descendants() - others))
        server.settle(timeout=60)
        before = held()
        for first in range(0, 200, WAVE):
            come_and_go(server, range(first, first + WAVE))
        assert links_of("self") == machines_links
        with suppress(AssertionError):
            until(lambda: held() == before)
        assert held() == before
    assert descendants() <= others
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_services_outlast_a_restart_of_the_api_server_and_the_death_of_the_socket_maker(bubblewrap):
    others = descendants()
    with ApiServer(nodes=1, controllers="all", runtime="process") as server:
        start(server, service("web"), server_pod("a"), client_pod())
        server.faults.restart()
        start(server, service("newer"))
        assert who_answers(server, "tcp", "web") == who_answers(server, "tcp", "newer") == {"a"}

        os.kill(until(lambda: find_socket_maker(descendants() - others)), signal.SIGKILL)
        assert who_answers(server, "tcp", "web") == {"a"}


def test_two_clusters_use_the_same_addresses_and_never_meet(server):
    with ApiServer(nodes=2, controllers="all", runtime="process") as other:
        for cluster, name in ((server, "a"), (other, "b")):
            start(cluster, service("web", clusterIP="10.0.0.80"), server_pod(name))
        assert who_answers(server, "tcp", "10.0.0.80", client="a") == {"a"}
        assert who_answers(other, "tcp", "10.0.0.80", client="b") == {"b"}


def test_both_families_of_a_dual_stack_service_work(bubblewrap):
    server = ApiServer(nodes=1, controllers="all", runtime="process")
    # Only the command has a flag for this.
    server._config = replace(server._config, service_cluster_ip_range="10.96.0.0/16,fd00:96::/112")
    with server:
        start(server, service("web", ipFamilyPolicy="RequireDualStack"), server_pod("a"), client_pod())
        addresses = server.get("services", "web")["spec"]["clusterIPs"]
        assert ask(server, "addresses", "web") == addresses
        assert [ask(server, kind, address, 80)[:2] for address in addresses for kind in ("tcp", "udp")] == ["a "] * 4
