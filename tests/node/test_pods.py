"""What the kubelet does with simulated pods."""

import json

import pytest

from apiserver.testing import ApiServer
from tests.node.support import (
    await_event,
    await_phase,
    await_restarts,
    await_state,
    container,
    mounted,
    pod,
    status_of,
    try_kubectl,
)
from tests.support.waiting import until
from tests.support.workloads import conditions_of, core, events_about, kubectl

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")


def test_a_pod_runs_with_the_ids_of_a_real_one_and_its_events_tell_the_story(apiserver):
    apiserver.apply(pod("p", container(resources={"requests": {"cpu": "10m"}})))
    app = status_of(apiserver.wait_for("pods", "p", "Ready"))
    assert app["imageID"].startswith("example.test/app@sha256:")
    assert len(app["containerID"].partition("://")[2]) == 64
    assert app["allocatedResources"] == app["resources"]["requests"] == {"cpu": "10m"}
    apiserver.delete("pods", "p")
    killing = await_event(apiserver, "Killing")
    assert killing["involvedObject"]["fieldPath"] == "spec.containers{app}"
    assert killing["source"] == {"component": "kubelet", "host": "node-1"}
    told = [each["reason"] for each in events_about(apiserver, "p") if each["reason"] != "Scheduled"]
    assert told == ["Pulled", "Created", "Started", "Killing"]
    apiserver.wait_for("pods", "p", deleted=True)


@pytest.mark.parametrize(
    ("behavior", "policy", "shown"),
    [
        ("crash", "Always", "0/1 CrashLoopBackOff"),
        ("crash", "Never", "0/1 Error"),
        ("succeed", "OnFailure", "0/1 Completed"),
        ("unready", "Always", "0/1 Running"),
        ("image-pull-error", "Always", "0/1 ImagePullBackOff"),
        ("explode", "Always", "0/1 InvalidAnnotation"),
    ],
)
def test_an_annotation_makes_a_pod_misbehave(apiserver, behavior, policy, shown):
    apiserver.apply(pod(annotations={"behavior": behavior}, restartPolicy=policy))
    until(lambda: kubectl(apiserver, "get", "pod", "p", "--no-headers").split()[1:3] == shown.split())


@pytest.mark.parametrize("behavior", ["crash", "unready", "image-pull-error", "explode"])
def test_an_annotation_can_be_given_and_taken_back_at_any_time(apiserver, behavior):
    def annotate(value):
        apiserver.patch("pods", "p", {"metadata": {"annotations": {"apiserver.test/behavior": value}}})

    def is_well(found):
        return ("Ready", "True", None) in conditions_of(found) and "reason" not in found["status"]

    apiserver.apply(pod())
    apiserver.wait_for("pods", "p", is_well)
    annotate(behavior)
    apiserver.wait_for("pods", "p", lambda found: not is_well(found))
    annotate(None)
    apiserver.wait_for("pods", "p", is_well)


def test_an_unknown_annotation_raises_a_warning(apiserver):
    apiserver.apply(pod(annotations={"behaviour": "crash"}))
    event = await_event(apiserver, "UnknownAnnotation")
    assert event["type"] == "Warning"
    assert "apiserver.test/behaviour" in event["message"]


def test_a_pod_crashes_after_its_time_and_restarts_ever_more_slowly(apiserver):
    apiserver.apply(pod(annotations={"behavior": "crash", "run-seconds": "100"}))
    apiserver.wait_for("pods", "p", "Ready")
    apiserver.advance_clock(100)
    await_restarts(apiserver, 1)
    apiserver.advance_clock(10 + 20 + 40)
    app = status_of(await_restarts(apiserver, 4))
    assert app["state"]["waiting"]["message"].startswith("back-off 1m20s restarting failed container=app")


@pytest.mark.parametrize("steps", [[6000], [100] * 60, [1, 2999, 3000]])
def test_one_jump_of_the_clock_ends_as_the_same_time_in_steps_does(apiserver, steps):
    apiserver.script(container="setup", run_seconds=50)
    apiserver.script(container="app", behavior="crash")
    apiserver.apply(pod(initContainers=[container("setup")], activeDeadlineSeconds=5000))
    await_state(apiserver, "running", name="setup")
    for seconds in steps:
        apiserver.advance_clock(seconds)
    failed = await_phase(apiserver, "Failed")
    assert failed["status"]["reason"] == "DeadlineExceeded"
    # At 50 s, then after waits of 10 to 160 s, which end at 360 s, and then every 300 s.
    assert status_of(failed)["restartCount"] == 6 + (5000 - 360) // 300


def test_thirty_years_of_crashes_are_counted_at_once(apiserver):
    apiserver.apply(pod("p", container(), container("other"), annotations={"behavior": "crash"}))
    await_restarts(apiserver, 1)
    apiserver.advance_clock(310 + 300 * 3_000_000)
    await_restarts(apiserver, 6 + 3_000_000)


def test_init_containers_run_in_order_and_a_sidecar_stops_when_the_work_is_done(apiserver):
    apiserver.script(container="*", run_seconds=100)
    init = [container("first"), container("side", restartPolicy="Always"), container("second")]
    apiserver.apply(pod(initContainers=init, restartPolicy="Never", annotations={"behavior": "succeed"}))
    for name in ("first", "second"):
        await_state(apiserver, "running", name=name)
        waiting = apiserver.get("pods", "p")
        assert waiting["status"]["phase"] == "Pending"
        assert status_of(waiting)["state"] == {"waiting": {"reason": "PodInitializing"}}
        apiserver.advance_clock(100)
    assert status_of(apiserver.wait_for("pods", "p", "Ready"), "side")["ready"]
    apiserver.advance_clock(100)
    assert status_of(await_phase(apiserver, "Succeeded"), "side")["state"]["terminated"]["exitCode"] == 0


def test_a_failed_init_container_fails_the_pod_and_the_log_of_the_next_is_refused(apiserver):
    apiserver.script(image="*/setup:*", exit_code=3)
    apiserver.apply(pod(initContainers=[container("setup")], restartPolicy="Never"))
    assert ("Initialized", "False", "ContainersNotInitialized") in conditions_of(await_phase(apiserver, "Failed"))
    assert b"waiting to start: PodInitializing" in try_kubectl(apiserver, "logs", "p", "-c", "app").stderr


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"envFrom": [{"secretRef": {"name": "late"}}]}, 'secret "late" not found'),
        (
            {"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "early", "key": "a"}}}]},
            "couldn't find key a in ConfigMap default/early",
        ),
    ],
)
def test_what_the_environment_lacks_holds_the_container_until_it_comes(apiserver, fields, why):
    apiserver.apply([core("ConfigMap", "early"), pod("p", container(**fields))])
    assert await_state(apiserver, "waiting", "CreateContainerConfigError")["state"]["waiting"]["message"] == why
    apiserver.apply([core("Secret", "late"), core("ConfigMap", "early", data={"a": "b"})])
    apiserver.wait_for("pods", "p", "Ready")


@pytest.mark.parametrize(
    "source",
    [
        {"configMap": {"name": "late"}},
        {"configMap": {"name": "early", "items": [{"key": "a", "path": "a"}]}},
        {"projected": {"sources": [{"secret": {"name": "late"}}]}},
        {"persistentVolumeClaim": {"claimName": "late"}},
    ],
)
def test_what_a_volume_lacks_holds_the_pod_until_it_comes(apiserver, source):
    held = pod("p", container(**mounted("/v")), volumes=[{"name": "v", **source}], nodeName="node-1")
    apiserver.apply([core("ConfigMap", "early"), held])
    await_event(apiserver, "FailedMount")
    await_state(apiserver, "waiting", "ContainerCreating")
    assert "podIP" not in apiserver.get("pods", "p")["status"]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    apiserver.apply([core("ConfigMap", name, data={"a": "b"}) for name in ("early", "late")])
    apiserver.apply([core("Secret", "late"), core("PersistentVolumeClaim", "late", spec=claim)])
    apiserver.wait_for("pods", "p", "Ready")


def test_what_is_optional_or_not_mounted_holds_nothing(apiserver):
    volumes = [
        {"name": "v", "secret": {"secretName": "a", "optional": True}},
        {"name": "w", "configMap": {"name": "a"}},
    ]
    app = container(envFrom=[{"configMapRef": {"name": "a", "optional": True}}], **mounted("/v"))
    apiserver.apply(pod("p", app, volumes=volumes))
    apiserver.wait_for("pods", "p", "Ready")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"image": "Example/App"}, "InvalidImageName"),
        ({"image": "example.test/app:"}, "InvalidImageName"),
        ({"securityContext": {"runAsNonRoot": True, "runAsUser": 0}}, "CreateContainerConfigError"),
    ],
)
def test_a_container_that_no_kubelet_would_start_waits(apiserver, fields, reason):
    apiserver.apply(pod("p", container(**fields)))
    assert await_state(apiserver, "waiting", reason)["started"] is False


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"containers": [container(resources={"requests": {"cpu": "33"}})]}, "OutOfcpu"),
        ({"nodeSelector": {"disk": "ssd"}}, "NodeAffinity"),
        ({"containers": [container(f"c{number}") for number in range(251)]}, "TooManyContainers"),
    ],
)
def test_a_pod_that_names_a_node_where_it_does_not_fit_is_rejected(apiserver, spec, reason):
    apiserver.apply(pod(nodeName="node-1", **spec))
    assert await_phase(apiserver, "Failed")["status"]["reason"] == reason


def test_a_new_image_restarts_the_container_whatever_the_policy(apiserver):
    apiserver.apply(pod(restartPolicy="Never"))
    before = status_of(apiserver.wait_for("pods", "p", "Ready"))
    kubectl(apiserver, "set", "image", "pod/p", "app=example.test/app:2")
    after = status_of(await_restarts(apiserver, 1))
    assert (after["image"], after["ready"]) == ("example.test/app:2", True)
    assert after["lastState"]["terminated"]["containerID"] == before["containerID"] != after["containerID"]


def test_an_ephemeral_container_runs_and_is_never_restarted(apiserver):
    apiserver.script(container="look", exit_code=2, logs="looking\n")
    apiserver.apply(pod())
    apiserver.wait_for("pods", "p", "Ready")
    kubectl(apiserver, "debug", "p", "-q", "--profile=baseline", "--image=example.test/tools", "-c", "look")
    assert await_state(apiserver, "terminated", "Error", name="look")["restartCount"] == 0
    assert kubectl(apiserver, "logs", "p", "-c", "look") == "looking\n"
    apiserver.wait_for("pods", "p", "Ready")


def test_a_readiness_gate_holds_back_ready(apiserver):
    apiserver.apply(pod(readinessGates=[{"conditionType": "example.test/open"}]))
    gated = apiserver.wait_for("pods", "p", "ContainersReady")
    assert ("Ready", "False", "ReadinessGatesNotReady") in conditions_of(gated)
    conditions = [*gated["status"]["conditions"], {"type": "example.test/open", "status": "True"}]
    apiserver.patch("pods", "p", {"status": {"conditions": conditions}})
    apiserver.wait_for("pods", "p", "Ready")


def test_a_pod_has_an_address_in_each_of_its_nodes_ranges(apiserver):
    node = core("Node", "dual", spec={"podCIDR": "fd00:1::/64", "podCIDRs": ["fd00:1::/64", "10.9.0.0/24"]})
    node["metadata"]["labels"] = {"apiserver.test/simulated": "true"}
    apiserver.apply([node, pod(nodeName="dual")])
    assert apiserver.wait_for("pods", "p", "Ready")["status"]["podIPs"] == [{"ip": "fd00:1::2"}, {"ip": "10.9.0.2"}]


def test_a_test_sets_what_the_logs_say(apiserver):
    apiserver.apply([pod("quiet"), pod("loud", annotations={"logs": "one\ntwo"})])
    for name in ("quiet", "loud"):
        apiserver.wait_for("pods", name, "Ready")
    assert kubectl(apiserver, "logs", "quiet") == ""
    assert kubectl(apiserver, "logs", "loud", "--tail=1") == "two"
    apiserver.set_logs("quiet", "hello\n")
    assert kubectl(apiserver, "logs", "quiet") == "hello\n"


def test_a_new_server_carries_on_from_the_stored_status(apiserver):
    apiserver.script(container="setup", run_seconds=100)
    crashing = pod("crashing", annotations={"behavior": "crash"})
    apiserver.apply([pod("steady"), crashing, pod("starting", initContainers=[container("setup")])])
    await_restarts(apiserver, 1, "crashing")
    apiserver.advance_clock(10)
    stored = [
        apiserver.wait_for("pods", "steady", "Ready"),
        await_restarts(apiserver, 2, "crashing"),
        apiserver.get("pods", "starting"),
    ]
    for each in stored:
        each["metadata"] = {name: each["metadata"].get(name, {}) for name in ("name", "annotations")}
    with ApiServer(nodes=1, controllers="none") as second:
        second.script(container="setup", run_seconds=100)
        second.advance_clock(10)
        with second.faults.node_down("node-1"):
            second.apply(stored)
        await_state(second, "running", pod="starting", name="setup")
        second.advance_clock(20 + 40 + 40)
        await_restarts(second, 4, "crashing")
        second.wait_for("pods", "starting", "Ready")
        steady = second.get("pods", "steady")
    assert steady["status"]["podIP"] == stored[0]["status"]["podIP"]
    assert status_of(steady)["state"] == status_of(stored[0])["state"]
    assert status_of(steady)["restartCount"] == 0


def test_a_resize_waits_for_room_and_is_refused_if_there_never_can_be_any(apiserver):
    def resize(cpu):
        patch = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}
        kubectl(apiserver, "patch", "pod", "p", "--subresource=resize", "-p", json.dumps(patch))

    def pending(reason):
        wanted = ("PodResizePending", "True", reason)
        return status_of(apiserver.wait_for("pods", "p", lambda found: wanted in conditions_of(found)))

    apiserver.apply([pod(name, container(resources={"requests": {"cpu": "10"}})) for name in "pq"])
    for name in "pq":
        apiserver.wait_for("pods", name, "Ready")
    resize("40")
    assert pending("Infeasible")["allocatedResources"] == {"cpu": "10"}
    resize("30")
    assert pending("Deferred")["allocatedResources"] == {"cpu": "10"}
    apiserver.delete("pods", "q", grace_seconds=0)
    apiserver.advance_clock(2)
    resized = apiserver.wait_for("pods", "p", lambda found: status_of(found)["allocatedResources"] == {"cpu": "30"})
    assert (status_of(resized)["restartCount"], len(resized["status"]["conditions"])) == (0, 5)
