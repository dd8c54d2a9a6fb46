"""Traffic between process pods, at their own addresses and through Services."""

import socket
import socketserver
import subprocess
import threading
from subprocess import PIPE

import pytest

from tests.node.network.support import (
    REFUSED,
    TOOL,
    address_of,
    ask,
    endpoint_slice,
    server_pod,
    service,
    start,
    who_answers,
)
from tests.node.support import await_event, container, pod
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import core, kubectl

# The chance that one of two pods never answers is 2 in 2**40.
OFTEN = 40


def test_a_pod_reaches_one_on_another_node_and_is_seen_under_its_own_address(cluster):
    expected = f"b {address_of(cluster, 'client')}"
    assert ask(cluster, "tcp", address_of(cluster, "b"), 8080) == expected
    assert ask(cluster, "udp", address_of(cluster, "b"), 8080) == expected
    assert ask(cluster, "tcp", address_of(cluster, "b"), 81) == REFUSED


def test_a_pod_has_only_its_own_links_and_does_not_reach_the_machine(cluster):
    links = [
        line.split(":")[0].strip() for line in kubectl(cluster, "exec", "a", "--", "cat", "/proc/net/dev").split("\n")
    ]
    assert "eth0" in links
    with socket.create_server(("127.0.0.1", 0)) as on_machine:
        assert ask(cluster, "tcp", "127.0.0.1", on_machine.getsockname()[1]) == REFUSED


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_service_spreads_over_its_pods(cluster, protocol):
    assert who_answers(cluster, protocol, "web", times=OFTEN) == {"a", "b"}
    assert who_answers(cluster, protocol, "web", 81) == {REFUSED}


def test_megabytes_go_both_ways_and_an_answer_outlasts_the_end_of_its_request(cluster):
    assert ask(cluster, "echo", "web", 80, 4 << 20) is True


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_service_without_endpoints_refuses(cluster, protocol):
    start(cluster, service("empty", app="nothing"))
    assert who_answers(cluster, protocol, "empty") == {REFUSED}


def test_a_service_whose_pod_does_not_listen_refuses_the_handshake(cluster):
    start(cluster, service("deaf", ports=[{"port": 80, "targetPort": 81}]))
    assert who_answers(cluster, "tcp", "deaf") == {REFUSED}


def test_only_a_ready_pod_gets_traffic(cluster):
    cluster.apply(
        [service("shy", app="shy"), server_pod("shy", "shy", ready={"exec": {"command": ["cat", "/tmp/go"]}})]
    )
    cluster.wait_for("pods", "shy", {"status": {"phase": "Running"}}, timeout=60)
    until(lambda: who_answers(cluster, "tcp", address_of(cluster, "shy"), 8080) == {"shy"})
    assert who_answers(cluster, "tcp", "shy") == {REFUSED}
    kubectl(cluster, "exec", "shy", "--", "touch", "/tmp/go")
    until(lambda: who_answers(cluster, "tcp", "shy") == {"shy"})
    cluster.delete("pods", "shy")
    until(lambda: who_answers(cluster, "tcp", "shy") == {REFUSED})


def test_hundreds_of_connections_are_open_at_once(cluster):
    assert ask(cluster, "crowd", "web", 80, 300) == 300


def test_a_connection_outlasts_its_service_and_ends_with_its_pod(cluster):
    start(cluster, service("brief", app="brief"), server_pod("brief", "brief"))
    command = [program("kubectl"), f"--kubeconfig={cluster.kubeconfig}", "exec", "-i", "client", "--"]
    with subprocess.Popen([*command, *TOOL, "1", "hold", "brief", "80"], stdin=PIPE, stdout=PIPE, text=True) as client:
        assert client.stdout.readline() == "brief\n"
        cluster.delete("services", "brief")
        cluster.settle(quiet=0, timeout=60)
        print("still there", file=client.stdin, flush=True)
        assert client.stdout.readline() == "still there\n"
        cluster.delete("pods", "brief")
        assert client.communicate()[0] == '["closed"]\n'


def test_hand_made_endpoints_are_followed_too(cluster):
    subsets = [{"addresses": [{"ip": address_of(cluster, "b")}], "ports": [{"name": "tcp", "port": 8080}]}]
    start(cluster, service("legacy", app=None), core("Endpoints", "legacy", subsets=subsets))
    assert who_answers(cluster, "tcp", "legacy") == {"b"}


def test_an_sctp_port_warns(cluster):
    cluster.apply(service("signalling", ports=[{"port": 80, "protocol": "SCTP"}]))
    assert "carries no SCTP" in await_event(cluster, "Unsupported", "signalling")["message"]


def test_session_affinity_keeps_a_client_with_one_pod(cluster):
    start(cluster, service("sticky", sessionAffinity="ClientIP"))
    assert who_answers(cluster, "tcp", "sticky", times=OFTEN) in ({"a"}, {"b"})


def test_the_local_traffic_policy_stays_on_the_clients_node(cluster):
    start(cluster, service("near", internalTrafficPolicy="Local"))
    assert who_answers(cluster, "tcp", "near", times=OFTEN) == {"a"}


def test_a_hand_made_slice_is_followed_and_a_draining_endpoint_is_the_last_resort(cluster):
    draining = {"addresses": [address_of(cluster, "a")], "conditions": {"ready": False, "terminating": True}}
    start(
        cluster,
        service("manual", app=None),
        endpoint_slice("manual", draining, {"addresses": [address_of(cluster, "b")]}),
    )
    assert who_answers(cluster, "tcp", "manual", times=OFTEN) == {"b"}
    start(cluster, endpoint_slice("manual", draining))
    assert who_answers(cluster, "tcp", "manual") == {"a"}


def test_a_service_that_is_its_own_endpoint_refuses(cluster):
    address = cluster.apply(service("circle", app=None))["spec"]["clusterIP"]
    start(cluster, endpoint_slice("circle", {"addresses": [address]}, port=80))
    assert who_answers(cluster, "tcp", "circle") == {REFUSED}


def test_a_node_port_is_open_on_every_node_until_its_service_goes(cluster):
    start(cluster, service("outer", type="NodePort"))
    port = cluster.get("services", "outer")["spec"]["ports"][0]["nodePort"]
    nodes = [cluster.get("pods", name)["status"]["hostIP"] for name in "ab"]
    for node in nodes:
        assert who_answers(cluster, "tcp", node, port, times=OFTEN) == {"a", "b"}
    cluster.delete("services", "outer")
    until(lambda: who_answers(cluster, "tcp", nodes[0], port) == {REFUSED})


def test_a_host_port_and_a_host_network_pod_are_at_their_nodes_address(cluster):
    node = cluster.get("pods", "b")["spec"]["nodeName"]
    mapped = server_pod("mapped", "other", ports=[{"containerPort": 8080, "hostPort": 9000}], nodeName=node)
    start(cluster, mapped, server_pod("agent", "other", port=9001, hostNetwork=True, nodeName=node))
    address = cluster.get("pods", "b")["status"]["hostIP"]
    assert who_answers(cluster, "tcp", address, 9000) == {"mapped"}
    assert who_answers(cluster, "tcp", address, 9001) == {node}
    assert who_answers(cluster, "tcp", address_of(cluster, "a"), 8080, client="agent") == {"a"}
    cluster.delete("pods", "agent")
    until(lambda: who_answers(cluster, "tcp", address, 9001) == {REFUSED})
    assert who_answers(cluster, "tcp", address, 9000) == {"mapped"}


def test_port_443_is_the_pods_own(cluster):
    start(cluster, server_pod("secure", "other", port=443))
    assert who_answers(cluster, "tcp", address_of(cluster, "secure"), 443) == {"secure"}
    assert who_answers(cluster, "tcp", "127.0.0.1", 443) == {REFUSED}


def test_a_program_calls_a_stand_in_that_runs_in_the_test(cluster):
    class Greeter(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"from the test\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=[0.01]).start()
        try:
            with cluster.script(name="payments", ports={8080: stand_in.server_address[1]}):
                ports = [{"name": "main", "containerPort": 8080}]
                start(cluster, service("payments", app="payments"), pod("payments", container(ports=ports)))
                assert ask(cluster, "tcp", "payments", 80) == "from the test"
                assert ask(cluster, "tcp", address_of(cluster, "payments"), 8080) == "from the test"
                assert ask(cluster, "tcp", address_of(cluster, "payments"), 8081) == REFUSED
            until(lambda: ask(cluster, "tcp", "payments", 80) == REFUSED)
        finally:
            stand_in.shutdown()


def test_a_network_policy_warns_that_it_is_not_enforced(cluster):
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}}
    cluster.apply({**policy, "spec": {"podSelector": {}}})
    event = await_event(cluster, "NotEnforced", "deny")
    assert event["type"] == "Warning"
    assert "does not enforce NetworkPolicies" in event["message"]
