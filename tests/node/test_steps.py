"""The steps that a watcher of a real pod always sees, and what the kubelet does not report as done."""

import subprocess
import sys
from itertools import groupby

import pytest

from apiserver.testing import ApiServer
from tests.node.support import (
    IDLE,
    await_event,
    await_phase,
    await_restarts,
    await_state,
    container,
    mounted,
    pod,
    shell,
    status_of,
    try_kubectl,
    watched,
    word_of,
)
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import events_about, kubectl

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")


@pytest.fixture
def processes(bubblewrap):
    with ApiServer(nodes=1, runtime="process") as server:
        yield server


@pytest.fixture(params=["apiserver", "processes"])
def either(request):
    return request.getfixturevalue(request.param)


def story(seen, tell=word_of):
    return [step for step, _ in groupby(tell(each) for each in seen if "containerStatuses" in each["status"])]


def test_a_pod_is_seen_creating_without_an_address_before_it_runs(either):
    seen = watched(either)
    either.apply(pod("p", shell()))
    either.wait_for("pods", "p", "Ready", timeout=30)
    either.settle(quiet=0)
    steps = story(seen, lambda found: (word_of(found), "podIP" in found["status"]))
    assert steps == [("ContainerCreating", False), ("running", True)]


def test_an_exit_is_seen_before_each_restart(apiserver):
    seen = watched(apiserver)
    apiserver.apply(pod(annotations={"behavior": "crash"}))
    await_state(apiserver, "waiting", "CrashLoopBackOff")
    apiserver.advance_clock(10)
    apiserver.settle(quiet=0)
    steps = story(seen, lambda found: (word_of(found), status_of(found)["restartCount"]))
    assert steps[1:] == [("Error", 0), ("Error", 1), ("CrashLoopBackOff", 1), ("Error", 2), ("CrashLoopBackOff", 2)]


@pytest.mark.parametrize(
    ("policy", "steps"), [("IfNotPresent", ["ErrImagePull", "ImagePullBackOff"]), ("Never", ["ErrImageNeverPull"])]
)
def test_a_failed_pull_shows_its_error(apiserver, policy, steps):
    seen = watched(apiserver)
    apiserver.apply(pod("p", container(imagePullPolicy=policy), annotations={"behavior": "image-pull-error"}))
    apiserver.settle(quiet=0)
    assert story(seen) == ["ContainerCreating", *steps]


def test_a_host_path_of_the_wrong_type_holds_the_pod(either):
    volume = {"name": "v", "hostPath": {"path": "/no/such/folder", "type": "Directory"}}
    either.apply(pod("p", shell(**mounted("/host")), volumes=[volume]))
    assert "hostPath type check failed" in await_event(either, "FailedMount")["message"]
    await_state(either, "waiting", "ContainerCreating")


@pytest.mark.parametrize(
    ("reason", "manifest"),
    [
        ("FailedMount", pod("p", container(**mounted("/v")), volumes=[{"name": "v", "secret": {"secretName": "no"}}])),
        ("Failed", pod("p", container(envFrom=[{"secretRef": {"name": "no"}}]))),
        ("BackOff", pod(annotations={"behavior": "crash"})),
        ("BackOff", pod(annotations={"behavior": "image-pull-error"})),
        ("Unhealthy", pod(annotations={"behavior": "unready"})),
    ],
)
def test_a_warning_is_repeated_on_the_servers_clock(apiserver, reason, manifest):
    apiserver.apply(manifest)
    await_event(apiserver, reason)
    apiserver.advance_clock(40)
    until(lambda: [each for each in events_about(apiserver, "p") if each["reason"] == reason and each["count"] >= 3])


def test_a_post_start_hook_holds_back_the_next_container_and_the_log(processes):
    hook = {"postStart": {"sleep": {"seconds": 20}}}
    processes.apply(pod("p", shell(f"echo early; {IDLE}", lifecycle=hook), shell(name="next")))
    await_event(processes, "Started")
    processes.settle(quiet=0)
    assert [each["message"] for each in events_about(processes, "p") if each["reason"] == "Started"] == [
        "Started container app"
    ]
    assert b"is waiting to start: ContainerCreating" in try_kubectl(processes, "logs", "p", "-c", "app").stderr
    processes.advance_clock(20)
    processes.wait_for("pods", "p", "Ready", timeout=30)
    assert kubectl(processes, "logs", "p", "-c", "app").split() == ["early"]


def test_a_forced_delete_still_sends_sigterm(processes):
    processes.apply(pod("p", shell("trap 'echo bye; exit' TERM; echo up; sleep 600 & wait")))
    processes.wait_for("pods", "p", "Ready", timeout=30)
    command = [program("kubectl"), f"--kubeconfig={processes.kubeconfig}", "logs", "-f", "p"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"up\n"
        processes.delete("pods", "p", grace_seconds=0)
        assert follower.communicate(timeout=30)[0] == b"bye\n"


def test_termination_messages_share_twelve_kibibytes(apiserver):
    apiserver.script(name="p", exit_code=0, message="x" * 4000)
    apiserver.apply(pod("p", *map(container, "abcdef"), restartPolicy="Never"))
    statuses = await_phase(apiserver, "Succeeded")["status"]["containerStatuses"]
    assert [len(each["state"]["terminated"]["message"]) for each in statuses] == [2048] * 6


def test_a_container_that_must_not_be_root_is_not(processes):
    processes.apply(pod("p", shell("id -u"), restartPolicy="Never", securityContext={"runAsNonRoot": True}))
    await_phase(processes, "Succeeded")
    assert kubectl(processes, "logs", "p").split() == ["65532"]
    assert await_event(processes, "UserAssumed")["type"] == "Warning"


def test_a_helm_test_that_names_a_service_runs_and_can_fail(processes):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}}
    test = pod("p", container(command=["ls", "/srv/web/config.ini"]), restartPolicy="Never")
    test["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    processes.apply([service, test])
    await_phase(processes, "Failed")


def test_the_host_name_is_a_variable_but_no_reference(processes):
    processes.apply(pod("p", shell("echo $HOSTNAME '$(HOSTNAME)'"), restartPolicy="Never"))
    await_phase(processes, "Succeeded")
    assert kubectl(processes, "logs", "p").split() == ["p", "$(HOSTNAME)"]


def test_a_container_without_a_command_says_that_it_is_simulated(processes, caplog):
    processes.apply(pod())
    assert "nothing of example.test/app:1 runs" in await_event(processes, "Simulated")["message"]
    assert "the container app of the pod default/p is simulated" in caplog.text
    processes.wait_for("pods", "p", "Ready")
    refusal = try_kubectl(processes, "exec", "p", "--", "true").stderr
    assert b"give it a command" in refusal
    assert b"--runtime" not in refusal


@pytest.mark.parametrize("options", [["--log-level=ERROR"], ["-n", "1"]])
def test_the_closing_summary_names_it_when_the_test_passes(tmp_path, options):
    (tmp_path / "test_it.py").write_text(f"""
import pytest

@pytest.mark.apiserver(nodes=1, runtime="process")
def test_deployed(apiserver):
    apiserver.apply({pod()})
    apiserver.wait_for("pods", "p", "Ready")
""")
    done = subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout
    assert "test_it.py::test_deployed: the container app of the pod default/p is simulated" in done.stdout


def test_containers_start_one_after_another(either):
    either.apply(pod("p", shell(), shell(name="next")))
    either.wait_for("pods", "p", "Ready", timeout=30)
    either.settle(quiet=0)
    told = [(each["reason"], each["involvedObject"].get("fieldPath")) for each in events_about(either, "p")]
    steps = ("Pulled", "Created", "Started")
    assert told[1:] == [(step, f"spec.containers{{{name}}}") for name in ("app", "next") for step in steps]


def test_an_exit_is_seen_although_the_next_container_was_still_starting(processes):
    processes.script(container="app", exit_code=3)
    seen = watched(processes)
    processes.apply(pod("p", container(), shell(name="next")))
    await_state(processes, "waiting", "CrashLoopBackOff")
    processes.settle(quiet=0)
    steps = story(seen, lambda found: (word_of(found), status_of(found)["restartCount"], word_of(found, "next")))
    assert ("Error", 0, "running") in steps


def test_a_container_that_has_ended_for_good_has_no_last_state(apiserver):
    with apiserver.script(name="p", exit_code=1):
        apiserver.apply(pod(restartPolicy="OnFailure"))
        assert "terminated" in await_state(apiserver, "waiting", "CrashLoopBackOff")["lastState"]
        apiserver.script(name="p", exit_code=0)
        assert status_of(await_phase(apiserver, "Succeeded"))["lastState"] == {}


def test_a_stopping_pod_shows_no_exit_before_its_last_containers(apiserver):
    apiserver.script(container="side", stop_seconds=10)
    apiserver.apply(pod(initContainers=[container("side", restartPolicy="Always")]))
    apiserver.wait_for("pods", "p", "Ready")
    seen = watched(apiserver)
    apiserver.delete("pods", "p")
    apiserver.advance_clock(10)
    apiserver.wait_for("pods", "p", deleted=True)
    steps = story(seen, lambda found: (found["status"]["phase"], word_of(found), status_of(found)["ready"]))
    assert steps == [("Running", "running", True), ("Succeeded", "Completed", False)]


def test_a_sidecars_hook_runs_at_once_and_its_sigterm_comes_last(processes):
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >> /v/log"]}}}
    side = shell("trap 'exit $(wc -l < /v/log)' TERM; sleep 600 & wait", "side", lifecycle=hook, **mounted("/v"))
    waits = "until test -e /v/log; do sleep 0.1; done; echo app >> /v/log; exit"
    app = shell(f"trap '{waits}' TERM; sleep 600 & wait", **mounted("/v"))
    processes.apply(pod("p", app, initContainers=[{**side, "restartPolicy": "Always"}], volumes=[{"name": "v"}]))
    processes.wait_for("pods", "p", "Ready", timeout=30)
    seen = watched(processes)
    processes.delete("pods", "p")
    processes.wait_for("pods", "p", deleted=True, timeout=25)
    assert status_of(seen[-1], "side")["state"]["terminated"]["exitCode"] == 2


def test_a_new_image_is_not_seen_as_an_exit(processes):
    app = shell(lifecycle={"postStart": {"exec": {"command": ["true"]}}})
    processes.apply(pod("p", app))
    processes.wait_for("pods", "p", "Ready", timeout=30)
    seen = watched(processes)
    processes.apply(pod("p", {**app, "image": "example.test/app:2"}))
    await_restarts(processes, 1)
    assert story(seen) == ["running"]


def test_a_size_limit_that_is_not_enforced_raises_a_warning(processes):
    processes.apply(pod("p", shell(**mounted("/v")), volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}]))
    assert "emptyDir.sizeLimit" in await_event(processes, "NotEnforced")["message"]
