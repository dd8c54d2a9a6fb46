from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from apiserver.apis.batch.schedule import parse_schedule
from apiserver.controllers.cronjob.timetable import Timetable
from apiserver.meta.times import epoch_seconds, timestamp
from tests.support.waiting import until
from tests.support.workloads import job, names_of, reasons_about

on_a_node = pytest.mark.apiserver(nodes=1, controllers="default")
RUN = {"behavior": {"behavior": "run"}}
DAY = 86400


def cron_job(pod=None, **spec):
    template = {"metadata": {"labels": {"team": "a"}}, "spec": job(pod=pod, backoffLimit=0)["spec"]}
    spec = {"schedule": "@every 24h", "jobTemplate": template, **spec}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": spec}


def run_once_more(server):
    """Returns the status that first tells of the new run."""
    before = server.get("cronjobs", "tick")["status"].get("lastScheduleTime")
    server.advance_clock(DAY)
    return server.wait_for("cronjobs", "tick", lambda it: it["status"]["lastScheduleTime"] != before)["status"]


@on_a_node
def test_a_job_is_made_at_the_local_time_and_named_after_it(apiserver):
    apiserver.apply(cron_job(schedule="30 9 * * *", timeZone="Asia/Tokyo"))
    due = epoch_seconds(run_once_more(apiserver)["lastScheduleTime"])
    assert due % DAY == 30 * 60
    made = apiserver.wait_for("jobs", f"tick-{int(due) // 60}", "Complete")["metadata"]
    assert made["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"].endswith("T09:30:00+09:00")
    assert (made["labels"], made["ownerReferences"][0]["kind"]) == ({"team": "a"}, "CronJob")
    apiserver.wait_for(
        "cronjobs", "tick", lambda it: it["status"]["lastSuccessfulTime"] and "active" not in it["status"]
    )
    until(lambda: reasons_about(apiserver, "tick") == {"SuccessfulCreate", "SawCompletedJob"})


@on_a_node
@pytest.mark.parametrize(("policy", "survivors"), [("Allow", 2), ("Replace", 1)])
def test_a_second_run_joins_or_replaces_the_first(apiserver, policy, survivors):
    apiserver.apply(cron_job(RUN, concurrencyPolicy=policy))
    [first] = run_once_more(apiserver)["active"]
    active = [each["name"] for each in run_once_more(apiserver)["active"]]
    assert active == names_of(apiserver.list("jobs"))
    assert len(active) == survivors and active[-1] != first["name"]


@on_a_node
def test_a_forbidden_run_starts_when_the_one_before_has_gone(apiserver):
    apiserver.apply(cron_job(RUN, concurrencyPolicy="Forbid"))
    [first] = run_once_more(apiserver)["active"]
    apiserver.advance_clock(DAY)
    until(lambda: "JobAlreadyActive" in reasons_about(apiserver, "tick"))
    assert names_of(apiserver.list("jobs")) == [first["name"]]
    apiserver.delete("jobs", first["name"], propagation="Background")
    apiserver.wait_for("cronjobs", "tick", lambda it: it["status"]["active"][0]["name"] != first["name"])
    until(lambda: "MissingJob" in reasons_about(apiserver, "tick"))


@on_a_node
@pytest.mark.parametrize(("behavior", "ending", "kept"), [("succeed", "Complete", 3), ("crash", "Failed", 1)])
def test_only_the_latest_finished_jobs_are_kept(apiserver, behavior, ending, kept):
    apiserver.apply(cron_job({"behavior": {"behavior": behavior}}))
    made = []
    for _ in range(4):
        made.append(f"tick-{int(epoch_seconds(run_once_more(apiserver)['lastScheduleTime'])) // 60}")
        apiserver.wait_for("jobs", made[-1], ending)
    until(lambda: names_of(apiserver.list("jobs")) == made[-kept:])


@on_a_node
def test_of_the_runs_missed_while_suspended_one_is_made_up_for(apiserver):
    apiserver.apply(cron_job(RUN, suspend=True))
    apiserver.advance_clock(200 * DAY)
    apiserver.patch("cronjobs", "tick", {"spec": {"suspend": False}})
    status = apiserver.wait_for("cronjobs", "tick", lambda it: it["status"]["active"])["status"]
    created = epoch_seconds(apiserver.get("cronjobs", "tick")["metadata"]["creationTimestamp"])
    assert status["lastScheduleTime"] == timestamp(created + 200 * DAY)
    assert len(apiserver.list("jobs")) == 1
    until(lambda: "TooManyMissedTimes" in reasons_about(apiserver, "tick"))


@pytest.mark.parametrize(
    ("spec", "now", "due", "upcoming"),
    [
        ({"schedule": "0 * * * *"}, "2030-01-01T00:59:59Z", None, "2030-01-01T01:00:00Z"),
        ({"schedule": "0 * * * *"}, "2030-01-01T01:00:00Z", "2030-01-01T01:00:00Z", "2030-01-01T02:00:00Z"),
        ({"schedule": "* * * 1 *"}, "2090-12-01T00:00:00Z", "2090-01-31T23:59:00Z", "2091-01-01T00:00:00Z"),
        ({"schedule": "@every 7m"}, "2030-01-01T00:15:00Z", "2030-01-01T00:14:00Z", "2030-01-01T00:21:00Z"),
        ({"schedule": "0 0 30 2 *"}, "2040-01-01T00:00:00Z", None, None),
        (
            {"schedule": "0 * * * *", "startingDeadlineSeconds": 60},
            "2030-01-01T03:02:00Z",
            None,
            "2030-01-01T04:00:00Z",
        ),
    ],
)
def test_the_timetable_finds_the_latest_and_the_next_start(spec, now, due, upcoming):
    created = {"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"}, "spec": spec, "status": {}}
    timetable = Timetable(created, epoch_seconds(now))
    found = [moment and timestamp(moment) for moment in (timetable.latest_due(), timetable.upcoming())]
    assert found == [due, upcoming]


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        ("30 2 * * *", "2030-03-09T12:00:00Z", "2030-03-11T06:30"),
        ("30 1 * * *", "2030-11-03T05:30:00Z", "2030-11-03T06:30"),
        ("* * * * *", "2030-11-03T06:10:00Z", "2030-11-03T06:11"),
    ],
)
def test_a_skipped_time_does_not_come_and_a_repeated_one_comes_twice(schedule, after, expected):
    due = parse_schedule(schedule).next_after(epoch_seconds(after), ZoneInfo("America/New_York"))
    assert datetime.fromtimestamp(due, UTC).isoformat().startswith(expected)
