"""The cluster's name server and a pod's resolver, asked from inside a pod."""

from ipaddress import ip_address

import pytest

from tests.node.network.support import address_of, ask, client_pod, endpoint_slice, server_pod, service, start
from tests.support.workloads import core, kubectl

DOMAIN = "default.svc.cluster.local."


def cluster_ip(server, name="web"):
    return server.get("services", name)["spec"]["clusterIP"]


@pytest.mark.parametrize("name", ["web", "web.default", "web.default.svc", f"WEB.{DOMAIN}"])
def test_a_service_is_found_by_each_of_its_names(cluster, name):
    assert ask(cluster, "addresses", name) == [cluster_ip(cluster)]


def test_a_missing_name_differs_from_a_missing_record(cluster):
    assert ask(cluster, "addresses", "absent") == "no such host"
    assert ask(cluster, "records", "example.test.", "A") == "NXDOMAIN"
    assert ask(cluster, "records", f"web.{DOMAIN}", "AAAA") == "NoAnswer"


def test_a_service_has_srv_and_ptr_records(cluster):
    assert ask(cluster, "records", f"_udp._udp.web.{DOMAIN}", "SRV") == [f"0 100 80 web.{DOMAIN}"]
    assert ask(cluster, "records", ip_address(cluster_ip(cluster)).reverse_pointer, "PTR", "tcp") == [f"web.{DOMAIN}"]


def test_a_headless_service_names_its_pods(cluster):
    start(cluster, service("db", app="db", clusterIP="None"), server_pod("db-0", "db", hostname="db-0", subdomain="db"))
    address = address_of(cluster, "db-0")
    assert ask(cluster, "addresses", "db") == [address]
    assert ask(cluster, "addresses", "db-0.db") == [address]
    assert ask(cluster, "records", f"_tcp._tcp.db.{DOMAIN}", "SRV") == [f"0 100 8080 db-0.db.{DOMAIN}"]
    assert ask(cluster, "records", ip_address(address).reverse_pointer, "PTR") == [f"db-0.db.{DOMAIN}"]


def test_an_answer_that_is_too_long_for_udp_arrives_whole_and_without_unready_endpoints(cluster):
    addresses = [f"10.250.0.{number}" for number in range(1, 101)]
    unready = {"addresses": ["10.250.1.1"], "conditions": {"ready": False}}
    endpoints = [unready, *({"addresses": [each]} for each in addresses)]
    start(cluster, service("many", app=None, clusterIP="None"), endpoint_slice("many", *endpoints))
    assert ask(cluster, "addresses", "many") == sorted(addresses)


def test_an_external_name_is_an_alias(cluster):
    start(cluster, core("Service", "alias", spec={"type": "ExternalName", "externalName": f"web.{DOMAIN}"}))
    assert ask(cluster, "records", f"alias.{DOMAIN}", "CNAME") == [f"web.{DOMAIN}"]
    assert ask(cluster, "addresses", "alias") == [cluster_ip(cluster)]


def test_a_pod_chooses_its_resolver_and_its_aliases(cluster):
    config = {
        "nameservers": ["10.0.0.10"],
        "searches": ["svc.cluster.local"],
        "options": [{"name": "ndots", "value": "2"}],
    }
    aliases = [{"ip": address_of(cluster, "a"), "hostnames": ["shop.example.test"]}]
    start(cluster, client_pod("own", dnsPolicy="None", dnsConfig=config, hostAliases=aliases))
    resolver = kubectl(cluster, "exec", "own", "--", "cat", "/etc/resolv.conf")
    assert resolver == "search svc.cluster.local\nnameserver 10.0.0.10\noptions ndots:2\n"
    assert ask(cluster, "addresses", "web.default", client="own") == [cluster_ip(cluster)]
    assert ask(cluster, "addresses", "web", client="own") == "no such host"
    assert ask(cluster, "addresses", "shop.example.test", client="own") == [address_of(cluster, "a")]


def test_a_pod_with_the_nodes_resolver_finds_no_service(cluster):
    start(cluster, client_pod("plain", dnsPolicy="Default"))
    assert ask(cluster, "addresses", f"web.{DOMAIN}", client="plain") == "no such host"
