import pytest

from tests.support.scheduling import (
    REQUIRED,
    condition,
    event,
    manifest,
    node_of,
    place,
    plain_node,
    pod,
    refused,
    term,
)
from tests.support.workloads import names_of

# No kubelet serves these nodes, so a victim stays terminating until the test says that it has gone.
pytestmark = pytest.mark.apiserver(controllers="scheduler,node-lifecycle,disruption")


@pytest.fixture(autouse=True)
def cluster(apiserver):
    apiserver.apply([plain_node("one", cpu="1"), plain_node("two", cpu="1")])
    for name, value in (("mid", 10), ("high", 1000)):
        apiserver.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    for name in ("one", "two"):
        apiserver.wait_for("nodes", name, lambda node: "taints" not in node["spec"])


def victims_of(server, name):
    node = server.wait_for("pods", name, lambda got: got["status"]["nominatedNodeName"])["status"]["nominatedNodeName"]
    server.settle()
    return node, names_of(each for each in server.list("pods") if "deletionTimestamp" in each["metadata"])


def test_the_lowest_priority_gives_way_and_the_room_is_kept_for_the_preemptor(apiserver):
    place(apiserver, pod("mid", cpu="1", on="one", priorityClassName="mid"))
    place(apiserver, pod("low", cpu="800m", on="two"))
    high = apiserver.apply(pod("high", cpu="800m", priorityClassName="high"))
    assert victims_of(apiserver, "high") == ("two", ["low"])
    assert condition(apiserver.get("pods", "low"), "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert event(apiserver, "low", "Preempted")["message"] == f"Preempted by pod {high['metadata']['uid']} on node two"

    apiserver.apply(pod("small", cpu="150m"))
    refused(apiserver, "small", "2 Insufficient cpu")
    apiserver.patch("nodes", "one", {"metadata": {"labels": {"anything": "new"}}})
    refused(apiserver, "high", "not eligible due to a terminating pod on the nominated node")
    apiserver.delete("pods", "low", grace_seconds=0)
    assert [node_of(apiserver, name) for name in ("high", "small")] == ["two", "two"]


def test_no_more_pods_are_preempted_than_must_be(apiserver):
    place(apiserver, pod("mid", cpu="300m", on="one", priorityClassName="mid"))
    place(apiserver, pod("big", cpu="500m", on="one"))
    place(apiserver, pod("tiny", cpu="100m", on="one"))
    apiserver.apply(pod("high", cpu="600m", on="one", priorityClassName="high"))
    assert victims_of(apiserver, "high") == ("one", ["big"])


def test_a_budget_is_spared_while_there_is_another_victim(apiserver):
    place(apiserver, pod("mid", cpu="1", on="one", priorityClassName="mid"))
    place(apiserver, pod("low", cpu="1", on="two"))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "low"}}}
    apiserver.apply(manifest("policy/v1", "PodDisruptionBudget", "low", spec=spec))
    apiserver.apply(pod("first", cpu="1", priorityClassName="high"))
    assert victims_of(apiserver, "first") == ("one", ["mid"])
    apiserver.apply(pod("second", cpu="1", priorityClassName="high"))
    assert victims_of(apiserver, "second") == ("two", ["low", "mid"])


def test_anti_affinity_is_a_reason_to_preempt(apiserver):
    place(apiserver, pod("bystander", on="one"))
    place(apiserver, pod("rival", on="one"))
    apart = {"podAntiAffinity": {REQUIRED: [term("rival")]}}
    apiserver.apply(pod("high", on="one", priorityClassName="high", affinity=apart))
    assert victims_of(apiserver, "high") == ("one", ["rival"])


def test_a_pod_that_may_not_or_cannot_preempt_says_so(apiserver):
    apiserver.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "polite", value=99, preemptionPolicy="Never"))
    for node in ("one", "two"):
        place(apiserver, pod(node, cpu="1", on=node))
    apiserver.apply([pod("equal", cpu="1"), pod("huge", cpu="2", priorityClassName="high")])
    apiserver.apply(pod("polite", cpu="1", priorityClassName="polite"))
    refused(apiserver, "equal", "2 No preemption victims found for incoming pod")
    refused(apiserver, "huge", "2 Preemption is not helpful for scheduling")
    refused(apiserver, "polite", "not eligible due to preemptionPolicy=Never")

    # It came last, but it goes first.
    apiserver.delete("pods", "one", grace_seconds=0)
    assert node_of(apiserver, "polite") == "one"


def test_the_only_pod_that_repels_the_preemptor_is_its_victim(apiserver):
    place(apiserver, pod("bystander", on="one"))
    place(apiserver, pod("rival", on="one", affinity={"podAntiAffinity": {REQUIRED: [term("high")]}}))
    apiserver.apply(pod("high", on="one", priorityClassName="high"))
    assert victims_of(apiserver, "high") == ("one", ["rival"])


def test_a_nominee_takes_its_room_however_many_like_it_wait(apiserver):
    place(apiserver, pod("fixed", cpu="1", on="two", priorityClassName="high"))
    place(apiserver, pod("low", cpu="1", on="one"))
    apiserver.apply([pod(f"high-{number}", "high", cpu="1", priorityClassName="high") for number in range(20)])
    assert victims_of(apiserver, "high-0") == ("one", ["low"])
    # These attempts move the nominee to the back of those that wait.
    apiserver.patch("nodes", "two", {"metadata": {"labels": {"anything": "new"}}})
    apiserver.settle()
    apiserver.delete("pods", "low", grace_seconds=0)
    assert node_of(apiserver, "high-0") == "one"


def test_a_nominee_whose_victim_stays_takes_room_elsewhere(apiserver):
    place(apiserver, pod("fixed", cpu="1", on="two", priorityClassName="high"))
    place(apiserver, pod("low", cpu="1", on="one"))
    apiserver.apply(pod("high", cpu="1", priorityClassName="high"))
    assert victims_of(apiserver, "high") == ("one", ["low"])
    apiserver.delete("pods", "fixed", grace_seconds=0)
    assert node_of(apiserver, "high") == "two"


def test_a_budget_that_comes_between_two_preemptors_is_heeded(apiserver):
    apiserver.apply(plain_node("three", cpu="1"))
    place(apiserver, pod("a", cpu="1", on="one"))
    place(apiserver, pod("b", cpu="1", on="two"))
    place(apiserver, pod("mid", cpu="1", on="three", priorityClassName="mid"))
    apiserver.apply(pod("first", "high", cpu="1", priorityClassName="high"))
    assert victims_of(apiserver, "first") == ("one", ["a"])
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "b"}}}
    apiserver.apply(manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec))
    apiserver.apply(pod("second", "high", cpu="1", priorityClassName="high"))
    assert victims_of(apiserver, "second") == ("three", ["a", "mid"])
