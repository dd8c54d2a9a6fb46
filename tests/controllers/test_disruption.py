"""The expected values are what kube-controller-manager 1.34 gives."""

import pytest

from tests.support.waiting import until
from tests.support.workloads import bare_pod, conditions_of, job, reasons_about, workload

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")


def budget(**spec):
    spec = {"selector": {"matchLabels": {"app": "web"}}, **spec}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "budget"}, "spec": spec}


@pytest.mark.parametrize(
    ("pods", "spec", "condition", "event"),
    [
        ([], {"minAvailable": "1%"}, "InsufficientPods", "NoPods"),
        ([bare_pod("web")], {"maxUnavailable": 1}, "InsufficientPods", "UnmanagedPods"),
        ([job("web")], {"maxUnavailable": 1}, "SyncFailed", "CalculateExpectedPodCountFailed"),
    ],
)
def test_a_budget_that_cannot_count_allows_nothing_and_says_why(apiserver, pods, spec, condition, event):
    apiserver.apply([*pods, budget(**spec)])
    until(lambda: event in reasons_about(apiserver, "budget"))
    found = apiserver.wait_for(
        "pdb", "budget", lambda it: conditions_of(it) == [("DisruptionAllowed", "False", condition)]
    )
    assert (found["status"]["disruptionsAllowed"], found["status"]["expectedPods"]) == (0, 0)


def test_a_budget_follows_its_pods_their_owner_and_its_selector(apiserver):
    def shows(**status):
        apiserver.wait_for("pdb", "budget", {"status": status})

    apiserver.apply([workload("Deployment", replicas=3), budget(minAvailable="50%")])
    shows(expectedPods=3, desiredHealthy=2, currentHealthy=3, disruptionsAllowed=1)
    apiserver.patch("deploy", "web", {"spec": {"replicas": 6}})
    shows(expectedPods=6, desiredHealthy=3, currentHealthy=6, disruptionsAllowed=3)
    apiserver.patch("pdb", "budget", {"spec": {"selector": {"matchLabels": {"app": "other"}}}})
    shows(expectedPods=0, currentHealthy=0, disruptionsAllowed=0)


def test_a_disruption_that_no_deletion_follows_is_taken_back(apiserver):
    apiserver.apply([bare_pod("web"), budget(minAvailable=0)])
    apiserver.wait_for("pdb", "budget", {"status": {"disruptionsAllowed": 1}})
    pod = apiserver.get("pods", "web")
    now = pod["metadata"]["creationTimestamp"]
    target = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": now}
    apiserver.patch("pods", "web", {"status": {"conditions": [*pod["status"]["conditions"], target]}})
    apiserver.patch("pdb", "budget", {"status": {"disruptedPods": {"web": now}}})
    apiserver.wait_for("pdb", "budget", {"status": {"disruptionsAllowed": 0}})
    apiserver.advance_clock(121)
    apiserver.wait_for("pdb", "budget", {"status": {"disruptionsAllowed": 1}})
    apiserver.wait_for("pods", "web", "DisruptionTarget=False")
