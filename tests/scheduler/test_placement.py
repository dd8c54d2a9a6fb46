import pytest

from tests.support.scheduling import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    among,
    event,
    node_of,
    place,
    pod,
    refused,
    term,
)
from tests.support.waiting import until
from tests.support.workloads import core, workload

NODES = [{"labels": {ZONE: "a"}}, {"labels": {ZONE: "a"}}, {"labels": {ZONE: "b"}}]
pytestmark = pytest.mark.apiserver(nodes=NODES, controllers="default")


def spread(app, key=ZONE, when="DoNotSchedule", **more):
    return [{**term(app, key), "maxSkew": 1, "whenUnsatisfiable": when, **more}]


def test_a_refusal_counts_each_reason_and_a_change_of_labels_ends_it(apiserver):
    apiserver.patch("nodes", "node-1", {"spec": {"unschedulable": True}})
    apiserver.apply(pod("picky", nodeSelector={"disk": "ssd"}))
    verdict = refused(apiserver, "picky", "1 node(s) were unschedulable")
    assert (verdict["reason"], verdict["observedGeneration"]) == ("Unschedulable", 1)
    assert verdict["message"] == (
        "0/3 nodes are available: 1 node(s) were unschedulable, 2 node(s) didn't match Pod's node affinity/selector. "
        "no new claims to deallocate, preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
    )
    failed = event(apiserver, "picky", "FailedScheduling")
    assert (failed["type"], failed["reportingComponent"]) == ("Warning", "default-scheduler")

    apiserver.patch("nodes", "node-3", {"metadata": {"labels": {"disk": "ssd"}}})
    assert event(apiserver, "picky", "Scheduled")["message"] == "Successfully assigned default/picky to node-3"


def test_host_ports_collide_by_address_and_protocol(apiserver):
    def listening(name, address, protocol="TCP"):
        port = {"containerPort": 80, "hostPort": 8080, "hostIP": address, "protocol": protocol}
        return pod(name, on="node-1", containers=[{"name": "app", "image": "app", "ports": [port]}])

    for made in (listening("a", "127.0.0.1"), listening("b", "127.0.0.2"), listening("c", "127.0.0.2", "UDP")):
        assert place(apiserver, made) == "node-1"
    apiserver.apply(listening("everywhere", "0.0.0.0"))
    refused(apiserver, "everywhere", "1 node(s) didn't have free ports")


def test_preferences_go_by_their_weights(apiserver):
    wishes = [
        {"weight": 10, "preference": among(HOSTNAME, "node-3")},
        {"weight": 90, "preference": among(HOSTNAME, "node-2")},
    ]
    assert place(apiserver, pod("cache", affinity={"nodeAffinity": {PREFERRED: wishes}})) == "node-2"
    near = {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("cache")}]}}
    assert place(apiserver, pod("near", affinity=near)) == "node-2"
    far = {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("cache", ZONE)}]}}
    assert place(apiserver, pod("far", affinity=far)) == "node-3"
    soft = spread("cache", when="ScheduleAnyway")
    assert place(apiserver, pod("spread", topologySpreadConstraints=soft)) == "node-3"


def test_a_soft_taint_is_a_last_resort(apiserver):
    apiserver.patch("nodes", "node-1", {"spec": {"taints": [{"key": "old", "effect": "PreferNoSchedule"}]}})
    assert {place(apiserver, pod(f"p{number}")) for number in range(4)} == {"node-2", "node-3"}
    assert place(apiserver, pod("pinned", on="node-1")) == "node-1"


def test_affinity_waits_for_a_companion_and_anti_affinity_works_both_ways(apiserver):
    apiserver.apply(pod("friend", affinity={"podAffinity": {REQUIRED: [term("db", ZONE)]}}))
    refused(apiserver, "friend", "3 node(s) didn't match pod affinity rules")
    apiserver.apply(pod("db", on="node-3", affinity={"podAntiAffinity": {REQUIRED: [term("noisy")]}}))
    assert node_of(apiserver, "friend") == "node-3"
    apiserver.apply(pod("noisy", on="node-3"))
    refused(apiserver, "noisy", "1 node(s) didn't satisfy existing pods anti-affinity rules")
    apiserver.delete("pods", "db")
    assert node_of(apiserver, "noisy") == "node-3"


def test_a_group_that_wants_to_be_together_can_start(apiserver):
    together = {"podAffinity": {REQUIRED: [term("ring")]}}
    assert len({place(apiserver, pod(f"p{number}", "ring", affinity=together)) for number in range(3)}) == 1


def test_a_namespace_selector_follows_the_labels_of_namespaces(apiserver):
    elsewhere = pod("db", on="node-2")
    elsewhere["metadata"]["namespace"] = "data"
    apiserver.apply([core("Namespace", "data"), elsewhere])
    wanted = {**term("db"), "namespaceSelector": {"matchLabels": {"shared": "yes"}}}
    apiserver.apply(pod("web", affinity={"podAffinity": {REQUIRED: [wanted]}}))
    refused(apiserver, "web", "didn't match pod affinity rules")
    apiserver.patch("namespaces", "data", {"metadata": {"labels": {"shared": "yes"}}})
    assert node_of(apiserver, "web") == "node-2"


def test_spread_counts_the_domains_that_should_exist(apiserver):
    rule = spread("web", minDomains=3)
    assert [place(apiserver, pod(name, "web", topologySpreadConstraints=rule)) for name in "ab"] == ["node-1", "node-3"]
    apiserver.apply(pod("c", "web", topologySpreadConstraints=rule))
    refused(apiserver, "c", "3 node(s) didn't match pod topology spread constraints.")
    apiserver.patch("nodes", "node-2", {"metadata": {"labels": {ZONE: "c"}}})
    assert node_of(apiserver, "c") == "node-2"
    apiserver.apply(pod("d", topologySpreadConstraints=spread("d", "rack")))
    refused(apiserver, "d", "(missing required label)")


def test_spread_counts_a_tainted_zone_unless_told_to_honor_taints(apiserver):
    apiserver.patch("nodes", "node-3", {"spec": {"taints": [{"key": "full", "effect": "NoSchedule"}]}})
    place(apiserver, pod("first", "web"))
    apiserver.apply(pod("strict", "web", topologySpreadConstraints=spread("web")))
    refused(apiserver, "strict", "2 node(s) didn't match pod topology spread constraints")
    lenient = spread("web", nodeTaintsPolicy="Honor")
    assert place(apiserver, pod("lenient", "web", topologySpreadConstraints=lenient)) == "node-2"


def test_a_workload_spreads_over_zones_by_default(apiserver):
    apiserver.apply(workload("Deployment", replicas=2))
    apiserver.wait_for("deploy", "web", {"status": {"readyReplicas": 2}})
    assert {each["spec"]["nodeName"] for each in apiserver.list("pods")} == {"node-1", "node-3"}


def test_every_waiting_pod_gets_its_turn_when_room_appears(apiserver):
    def placed():
        return len(apiserver.list("pods", fields="spec.nodeName=node-1"))

    place(apiserver, pod("hog", cpu="32", on="node-1"))
    apiserver.apply([pod(f"p{number}", cpu="1", on="node-1") for number in range(20)])
    refused(apiserver, "p19", "1 Insufficient cpu")
    apiserver.delete("pods", "hog")
    until(lambda: placed() == 20)


def test_gated_pods_and_those_of_other_schedulers_are_left_alone(apiserver):
    apiserver.apply([pod("gated", schedulingGates=[{"name": "hold"}]), pod("foreign", schedulerName="other")])
    place(apiserver, pod("later"))
    assert len(apiserver.list("pods", fields="spec.nodeName=")) == 2
    apiserver.patch("pods", "gated", {"spec": {"schedulingGates": None}})
    assert node_of(apiserver, "gated")


def test_a_refused_binding_is_reported_and_tried_again(apiserver):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "no"}]}
    binding = {"policyName": "closed", "validationActions": ["Deny"]}
    version = {"apiVersion": "admissionregistration.k8s.io/v1"}
    apiserver.apply({**core("ValidatingAdmissionPolicy", "closed", spec=policy), **version})
    apiserver.apply({**core("ValidatingAdmissionPolicyBinding", "closed", spec=binding), **version})
    apiserver.apply(pod("web"))
    assert refused(apiserver, "web", "closed")["reason"] == "SchedulerError"
    apiserver.delete("validatingadmissionpolicybindings", "closed")
    assert node_of(apiserver, "web")


@pytest.mark.apiserver(nodes=100)
def test_too_many_rules_from_other_objects_are_refused_at_a_limit(apiserver):
    terms = [{"topologyKey": f"key-{n}", "labelSelector": {"matchLabels": {"shunned": "yes"}}} for n in range(501)]
    aversion = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    apiserver.apply(pod("picky", nodeName="node-1", affinity=aversion))
    shunned = pod("shunned")
    shunned["metadata"]["labels"] = {"shunned": "yes"}
    apiserver.apply(shunned)
    assert refused(apiserver, "shunned", "other pods have 501 affinity terms")["reason"] == "SchedulerError"

    places = [{"matchExpressions": [{"key": f"key-{n}", "operator": "Exists"}]} for n in range(300)]
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    disk = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/a"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": places}},
    }
    apiserver.apply(core("PersistentVolume", "disk", spec={**shared, **disk}))
    apiserver.apply(
        core("PersistentVolumeClaim", "data", spec={**shared, "resources": {"requests": {"storage": "1Gi"}}})
    )
    apiserver.apply(pod("user", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert refused(apiserver, "user", "a volume has 600 node affinity rules")["reason"] == "SchedulerError"
