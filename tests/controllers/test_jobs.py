import pytest

from tests.support.waiting import until
from tests.support.workloads import job

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")
CRASH = {"behavior": {"behavior": "crash", "exit-code": "42"}}
RUN = {"behavior": {"behavior": "run"}}


def reason(finished):
    return finished["status"]["conditions"][-1]["reason"]


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
def test_a_job_runs_exactly_its_completions(apiserver, mode):
    apiserver.apply(job(completions=5, parallelism=2, completionMode=mode))
    status = apiserver.wait_for("jobs", "work", "Complete")["status"]
    assert (status["succeeded"], status.get("completedIndexes")) == (5, "0-4" if mode == "Indexed" else None)
    pods = apiserver.list("pods")
    assert [(pod["status"]["phase"], pod["metadata"].get("finalizers")) for pod in pods] == [("Succeeded", None)] * 5


def test_a_failing_job_backs_off_and_then_gives_up(apiserver):
    apiserver.apply(job(pod=CRASH, backoffLimit=1))
    apiserver.wait_for("jobs", "work", {"status": {"failed": 1}})
    assert len(apiserver.list("pods")) == 1
    apiserver.advance_clock(11)
    failed = apiserver.wait_for("jobs", "work", "Failed")
    assert (failed["status"]["failed"], reason(failed)) == (2, "BackoffLimitExceeded")


def test_restarts_in_place_count_against_the_limit(apiserver):
    apiserver.apply(job(pod={**CRASH, "restartPolicy": "OnFailure"}, backoffLimit=1))
    assert reason(apiserver.wait_for("jobs", "work", "Failed")) == "BackoffLimitExceeded"


def test_a_failure_policy_fails_the_job_at_once(apiserver):
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    apiserver.apply(job(pod=CRASH, podFailurePolicy={"rules": [rule]}))
    assert reason(apiserver.wait_for("jobs", "work", "Failed")) == "PodFailurePolicy"


def test_a_job_ends_at_its_deadline_and_is_removed_after_its_time_to_live(apiserver):
    apiserver.apply(job(pod=RUN, activeDeadlineSeconds=100, ttlSecondsAfterFinished=100))
    apiserver.wait_for("jobs", "work", {"status": {"ready": 1}})
    apiserver.advance_clock(101)
    assert reason(apiserver.wait_for("jobs", "work", "Failed")) == "DeadlineExceeded"
    apiserver.advance_clock(101)
    apiserver.wait_for("jobs", "work", deleted=True)


def test_suspending_stops_the_pods_without_counting_them(apiserver):
    apiserver.apply(job(pod=RUN))
    apiserver.wait_for("jobs", "work", {"status": {"ready": 1}})
    apiserver.patch("jobs", "work", {"spec": {"suspend": True}})
    until(lambda: not apiserver.list("pods"))
    apiserver.patch("jobs", "work", {"spec": {"suspend": False}})
    assert "failed" not in apiserver.wait_for("jobs", "work", {"status": {"ready": 1}})["status"]
    apiserver.delete("jobs", "work", propagation="Background")
    until(lambda: not apiserver.list("pods"))
