import random

import pytest

from apiserver.client.objects import is_deleting
from apiserver.controllers.job.indexes import IndexSet
from apiserver.meta.conditions import condition
from tests.support.waiting import until
from tests.support.workloads import conditions_of, job, names_of, reasons_about

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")
CRASH = {"behavior": {"behavior": "crash", "exit-code": "42"}}
RUN = {"behavior": {"behavior": "run"}}
INDEX = "batch.kubernetes.io/job-completion-index"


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


def test_a_resumed_job_has_its_whole_deadline_again(apiserver):
    apiserver.apply(job(pod=RUN, activeDeadlineSeconds=100))
    started = apiserver.wait_for("jobs", "work", {"status": {"ready": 1}})["status"]["startTime"]
    apiserver.patch("jobs", "work", {"spec": {"suspend": True}})
    assert apiserver.wait_for("jobs", "work", "Suspended")["status"]["startTime"] == started
    apiserver.advance_clock(500)
    apiserver.patch("jobs", "work", {"spec": {"suspend": False}})
    resumed = apiserver.wait_for(
        "jobs", "work", lambda it: it["status"]["ready"] and it["status"]["startTime"] > started
    )
    assert conditions_of(resumed) == [("Suspended", "False", "JobResumed")]
    until(lambda: reasons_about(apiserver, "work") == {"SuccessfulCreate", "SuccessfulDelete", "Suspended", "Resumed"})


def test_the_pods_that_a_deadline_stops_have_failed(apiserver):
    apiserver.apply(job(pod=RUN, parallelism=2, activeDeadlineSeconds=100))
    apiserver.wait_for("jobs", "work", {"status": {"ready": 2}})
    apiserver.advance_clock(101)
    failed = apiserver.wait_for("jobs", "work", "Failed")
    assert conditions_of(failed) == [(type_, "True", "DeadlineExceeded") for type_ in ("FailureTarget", "Failed")]
    assert (failed["status"]["failed"], failed["status"]["terminating"]) == (2, 0)
    until(lambda: "DeadlineExceeded" in reasons_about(apiserver, "work"))


def end_index(server, index, behavior):
    def running():
        return server.list("pods", labels=f"{INDEX}={index}", fields="status.phase=Running")

    [name] = names_of(until(running))
    server.patch("pods", name, {"metadata": {"annotations": {"apiserver.test/behavior": behavior}}})
    server.wait_for("pods", name, lambda pod: pod["status"]["phase"] != "Running")


@pytest.mark.parametrize(
    ("rule", "succeeding"),
    [
        ({"succeededIndexes": "0,3"}, [3, 1, 0]),
        ({"succeededCount": 2}, [4, 2]),
        ({"succeededIndexes": "1-3", "succeededCount": 2}, [0, 1, 3]),
    ],
)
def test_a_success_policy_ends_the_job_and_stops_the_rest_uncounted(apiserver, rule, succeeding):
    apiserver.apply(
        job(pod=RUN, completionMode="Indexed", completions=5, parallelism=5, successPolicy={"rules": [rule]})
    )
    for index in succeeding:
        end_index(apiserver, index, "succeed")
    done = apiserver.wait_for("jobs", "work", "Complete")
    assert (reason(done), done["status"]["succeeded"]) == ("SuccessPolicy", len(succeeding))
    assert "failed" not in done["status"]
    assert len(apiserver.list("pods")) == len(succeeding)


def test_each_index_backs_off_and_gives_up_by_itself(apiserver):
    apiserver.apply(job(pod=RUN, completionMode="Indexed", completions=3, parallelism=3, backoffLimitPerIndex=1))
    for index, behavior in enumerate(("crash", "succeed", "crash")):
        end_index(apiserver, index, behavior)
    apiserver.advance_clock(11)
    end_index(apiserver, 0, "succeed")
    end_index(apiserver, 2, "crash")
    done = apiserver.wait_for("jobs", "work", "Failed")
    assert reason(done) == "FailedIndexes"
    assert [done["status"][name] for name in ("completedIndexes", "failedIndexes", "failed")] == ["0,1", "2", 3]
    pods = apiserver.list("pods", labels=f"{INDEX}=2")
    assert {pod["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"] for pod in pods} == {"0", "1"}


def test_too_many_failed_indexes_end_the_job(apiserver):
    policy = {"rules": [{"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [42]}}]}
    limits = {"backoffLimitPerIndex": 3, "maxFailedIndexes": 1, "podFailurePolicy": policy}
    apiserver.apply(job(pod=CRASH, completionMode="Indexed", completions=4, parallelism=1, **limits))
    done = apiserver.wait_for("jobs", "work", "Failed")
    assert (reason(done), done["status"]["failedIndexes"]) == ("MaxFailedIndexesExceeded", "0,1")


def test_an_ignored_failure_is_not_counted(apiserver):
    policy = {"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [1]}}]}
    apiserver.apply(job(pod=RUN, completionMode="Indexed", completions=1, backoffLimit=0, podFailurePolicy=policy))
    end_index(apiserver, 0, "crash")
    apiserver.advance_clock(11)
    end_index(apiserver, 0, "succeed")
    assert "failed" not in apiserver.wait_for("jobs", "work", "Complete")["status"]


@pytest.mark.parametrize(("policy", "status"), [("TerminatingOrFailed", {"active": 1, "failed": 1}), ("Failed", {})])
def test_a_terminating_pod_is_replaced_only_if_the_policy_allows(apiserver, policy, status):
    apiserver.apply(job(pod={"nodeName": "no-kubelet"}, podReplacementPolicy=policy))
    [name] = until(lambda: names_of(apiserver.list("pods")))
    apiserver.delete("pods", name)
    apiserver.wait_for("jobs", "work", {"status": {"terminating": 1}})
    apiserver.advance_clock(11)
    found = apiserver.wait_for("jobs", "work", {"status": {"terminating": 1, **status}})["status"]
    assert {name: found[name] for name in ("active", "failed") if name in found} == status


def test_an_indexed_job_shrinks(apiserver):
    apiserver.apply(job(pod=RUN, completionMode="Indexed", completions=4, parallelism=4))
    end_index(apiserver, 3, "succeed")
    apiserver.wait_for("jobs", "work", {"status": {"completedIndexes": "3"}})
    apiserver.patch("jobs", "work", {"spec": {"completions": 1, "parallelism": 1}})
    end_index(apiserver, 0, "succeed")
    status = apiserver.wait_for("jobs", "work", "Complete")["status"]
    assert (status["completedIndexes"], status["succeeded"], status.get("failed")) == ("0", 1, None)


def test_orphaned_pods_lose_their_finalizer(apiserver):
    apiserver.apply(job(pod=RUN))
    [name] = until(lambda: names_of(apiserver.list("pods")))
    apiserver.delete("jobs", "work")
    apiserver.wait_for("pods", name, lambda pod: not {"finalizers", "ownerReferences"} & pod["metadata"].keys())
    assert names_of(apiserver.list("pods")) == [name]


def test_restarts_of_the_server_count_no_completion_twice(apiserver):
    apiserver.apply(job(completions=40, parallelism=4))
    for reached in (1, 10, 20, 30):
        apiserver.wait_for("jobs", "work", lambda it, reached=reached: it["status"]["succeeded"] >= reached)
        apiserver.faults.restart()
    assert apiserver.wait_for("jobs", "work", "Complete")["status"]["succeeded"] == 40
    assert [pod["status"]["phase"] for pod in apiserver.list("pods")] == ["Succeeded"] * 40


def test_index_sets_agree_with_plain_sets():
    chance = random.Random(1)
    for _ in range(200):
        one, other = ({chance.randrange(30) for _ in range(chance.randrange(30))} for _ in range(2))
        indexes = IndexSet.parse(str(IndexSet().plus(one)), 30)
        assert ({index for index in range(30) if index in indexes}, len(indexes)) == (one, len(one))
        assert {index for gap in indexes.gaps(30) for index in gap} == set(range(30)) - one
        assert indexes.count_shared(IndexSet().plus(other)) == len(one & other)
    assert str(IndexSet.parse("0-1999999998", 2 * 10**9).plus([1999999999])) == "0-1999999999"


@pytest.mark.parametrize("pods", [1, 40])
@pytest.mark.parametrize(("seconds", "ending"), [(300, "Complete"), (900, "Failed")])
def test_one_jump_past_the_pods_end_and_the_deadline_heeds_which_came_first(apiserver, pods, seconds, ending):
    apiserver.script(name="work-*", run_seconds=seconds)
    apiserver.apply(job(activeDeadlineSeconds=600, completions=pods, parallelism=pods))
    apiserver.wait_for("jobs", "work", {"status": {"ready": pods}})
    apiserver.advance_clock(3600)
    apiserver.wait_for("jobs", "work", ending)


@pytest.mark.parametrize(
    ("change", "announcement"), [({"suspend": True}, "Suspended"), ({"activeDeadlineSeconds": 1}, "FailureTarget")]
)
async def test_pods_are_deleted_before_the_status_says_why(cluster, change, announcement):
    await cluster.create(job(pod=RUN, parallelism=120))
    await cluster.at_rest()
    cluster.clock.advance(2)
    changes = cluster.changes_of("pods", "jobs.batch")
    await cluster.client.patch("jobs.batch", "work", "default", {"spec": change})
    await cluster.at_rest()
    first = next(each for each in changes if condition(each, announcement))
    deleted = {each["metadata"]["name"] for each in changes[: changes.index(first)] if is_deleting(each)}
    assert (len(deleted), first["status"].get("active"), first["status"]["ready"]) == (120, None, 0)
    assert first["status"]["terminating"] > 0


async def test_the_first_status_counts_the_first_pods(cluster):
    changes = cluster.changes_of("jobs.batch")
    await cluster.create(job(pod=RUN, parallelism=2))
    await cluster.at_rest()
    assert next(each["status"] for each in changes if each["status"])["active"] == 2


def test_an_expired_job_waits_for_its_pods(apiserver):
    held = job(ttlSecondsAfterFinished=0)
    held["spec"]["template"]["metadata"]["finalizers"] = ["example.test/hold"]
    apiserver.apply(held)
    apiserver.wait_for("jobs", "work", {"metadata": {"finalizers": ["foregroundDeletion"]}})
    (pod,) = names_of(apiserver.list("pods"))
    apiserver.patch("pods", pod, {"metadata": {"finalizers": None}})
    apiserver.wait_for("jobs", "work", deleted=True)
