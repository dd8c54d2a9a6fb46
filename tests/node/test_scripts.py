"""Scripts: as data, as functions, from a file and over /debug."""

import asyncio
import json
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from apiserver.config import Config, StartupError
from apiserver.server import running
from apiserver.testing import ApiError, ApiServer
from tests.node.support import await_phase, await_restarts, await_state, container, mounted, pod, status_of, try_kubectl
from tests.support.waiting import eventually, until
from tests.support.webhooks import serving_webhooks
from tests.support.workloads import conditions_of, core, kubectl, run

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")
RAISING_TEST = """
import pytest

@pytest.mark.apiserver(nodes=1)
def test_raises(apiserver):
    apiserver.script(main=lambda call: pytest.fail("no such table"))
    spec = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}
    apiserver.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    while apiserver.get("pods", "p")["status"]["phase"] != "Failed":
        pass
"""


def test_a_script_says_how_a_container_crashes_and_what_it_logs(apiserver):
    apiserver.script(image="example.test/app:*", behavior="crash", reason="OOMKilled", exit_code=137, logs="loading\n")
    apiserver.apply([pod(), pod("other", container("web"))])
    end = await_state(apiserver, "waiting", "CrashLoopBackOff")["lastState"]["terminated"]
    assert (end["reason"], end["exitCode"]) == ("OOMKilled", 137)
    assert kubectl(apiserver, "logs", "p", "--previous") == "loading\n"
    apiserver.wait_for("pods", "other", "Ready")


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ({"name": "p*"}, True),
        ({"labels": "app in (p, q)", "namespace": "default"}, True),
        ({"container": "app"}, True),
        ({"name": "p", "namespace": "other"}, False),
        ({"labels": "app!=p"}, False),
        ({"image": "example.test/app"}, False),
    ],
)
def test_a_script_is_for_the_containers_that_match_all_it_names(apiserver, selector, matches):
    apiserver.script(behavior="unready", **selector)
    apiserver.apply(pod())
    assert await_state(apiserver, "running")["ready"] is not matches


def test_the_latest_script_wins_also_for_pods_that_already_run(apiserver):
    apiserver.apply(pod(initContainers=[{**container(), "name": "setup"}]))
    apiserver.wait_for("pods", "p", "Ready")
    apiserver.script(labels="app=p", behavior="crash")
    await_state(apiserver, "waiting", "CrashLoopBackOff")
    with apiserver.script(image="*", behavior="run"):
        apiserver.wait_for("pods", "p", "Ready")
    await_state(apiserver, "waiting", "CrashLoopBackOff")


def test_a_container_can_be_slow_to_start_to_be_ready_and_to_stop(apiserver):
    apiserver.script(start_seconds=100, ready_seconds=100, stop_seconds=1000)
    made = pod(terminationGracePeriodSeconds=500)
    made["metadata"]["finalizers"] = ["example.test/look"]
    apiserver.apply(made)
    await_state(apiserver, "waiting", "ContainerCreating")
    apiserver.advance_clock(100)
    assert not await_state(apiserver, "running")["ready"]
    apiserver.advance_clock(100)
    apiserver.wait_for("pods", "p", "Ready")
    apiserver.delete("pods", "p")
    apiserver.wait_for("pods", "p", {"status": {"observedGeneration": 2, "phase": "Running"}})
    apiserver.advance_clock(500)
    assert status_of(await_phase(apiserver, "Failed"))["state"]["terminated"]["exitCode"] == 137


def test_a_pod_can_be_evicted(apiserver):
    apiserver.apply(pod())
    apiserver.wait_for("pods", "p", "Ready")
    apiserver.script(name="p", behavior="evict")
    evicted = await_phase(apiserver, "Failed")
    assert evicted["status"]["reason"] == "Evicted"
    assert ("DisruptionTarget", "True", "TerminationByKubelet") in conditions_of(evicted)


def shout(call):
    call.stdout.write(call.stdin.read().upper())
    call.stderr.write(" ".join(call.argv).encode())
    return 3


async def shout_later(call):
    await asyncio.sleep(0)
    return shout(call)


@pytest.mark.parametrize("answer", [shout, shout_later])
def test_a_function_answers_exec(apiserver, answer):
    apiserver.script(labels="app=p", on_exec=answer)
    apiserver.apply(pod())
    apiserver.wait_for("pods", "p", "Ready")
    done = try_kubectl(apiserver, "exec", "-i", "p", "--", "tr", "up", stdin=b"quiet " * 100_000)
    assert (done.returncode, done.stdout) == (3, b"QUIET " * 100_000)
    assert done.stderr.startswith(b"tr up")


def test_without_a_script_exec_says_what_to_do(apiserver):
    apiserver.apply(pod())
    apiserver.wait_for("pods", "p", "Ready")
    assert b"on_exec" in try_kubectl(apiserver, "exec", "p", "--", "true").stderr


def test_main_stands_in_for_the_container_and_can_use_the_server_meanwhile(apiserver):
    may_end = threading.Event()

    def main(call):
        colour = apiserver.get("configmaps", "c")["data"]["colour"]
        call.stdout.write(f"{call.argv} {call.env['WHO']} {call.files} {colour}\n".encode())
        may_end.wait(30)
        call.stderr.write(b"done\n")
        return 4

    apiserver.script(main=main)
    app = container(args=["$(WHO)"], env=[{"name": "WHO", "value": "me"}], **mounted("/etc/app"))
    volumes = [{"name": "v", "configMap": {"name": "c"}}]
    apiserver.apply(
        [core("ConfigMap", "c", data={"colour": "red"}), pod("p", app, volumes=volumes, restartPolicy="Never")]
    )
    apiserver.wait_for("pods", "p", "Ready")
    assert until(lambda: kubectl(apiserver, "logs", "p")) == "['me'] me {'/etc/app/colour': b'red'} red\n"
    may_end.set()
    assert await_state(apiserver, "terminated", "Error")["state"]["terminated"]["exitCode"] == 4
    assert kubectl(apiserver, "logs", "p", "--tail=1") == "done\n"


def test_main_hears_of_a_stop_and_is_cancelled_if_it_does_not_listen(apiserver):
    began, cancelled = threading.Event(), threading.Event()

    async def deaf(call):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    apiserver.script(name="polite", main=lambda call: 5 if call.stopping.wait(30) else 6, stop_seconds=30)
    apiserver.script(name="deaf", main=deaf)
    polite = pod("polite")
    polite["metadata"]["finalizers"] = ["example.test/look"]
    apiserver.apply([polite, pod("deaf")])
    assert began.wait(30)
    for name in ("polite", "deaf"):
        apiserver.wait_for("pods", name, "Ready")
        apiserver.delete("pods", name)
    assert await_state(apiserver, "terminated", "Error", pod="polite")["state"]["terminated"]["exitCode"] == 5
    apiserver.wait_for("pods", "deaf", deleted=True)
    assert cancelled.wait(30)


def test_attach_reaches_mains_standard_input(apiserver):
    apiserver.script(main=lambda call: call.stdout.write(call.stdin.read().upper()) and 0)
    apiserver.apply(pod("p", container(stdin=True, stdinOnce=True), restartPolicy="Never"))
    apiserver.wait_for("pods", "p", "Ready")
    assert try_kubectl(apiserver, "attach", "-iq", "p", stdin=b"knock\n").stdout == b"KNOCK\n"
    await_phase(apiserver, "Succeeded")


def test_what_a_function_raises_ends_a_wait_or_else_the_server():
    with pytest.raises(ZeroDivisionError), ApiServer(nodes=1) as server:
        server.script(main=lambda call: "fine", name="p")
        server.apply(pod(restartPolicy="Never"))
        with pytest.raises(TypeError, match="must return an exit code"):
            await_restarts(server, 1)
        server.script(on_exec=lambda call: 1 // 0, name="q")
        server.apply(pod("q"))
        server.wait_for("pods", "q", "Ready")
        assert try_kubectl(server, "exec", "q", "--", "true").returncode == 1


@pytest.mark.parametrize(
    ("said", "why"),
    [
        ({"behavior": "explode"}, "behavior"),
        ({"exit_code": 256}, "exitCode"),
        ({"labels": "a in"}, "labels"),
        ({"ports": {80: 0}}, "ports"),
    ],
)
def test_a_script_that_makes_no_sense_is_refused(apiserver, said, why):
    with pytest.raises(ValueError, match=why):
        apiserver.script(**said)


async def test_a_mapped_port_serves_a_webhooks_service(apiserver, tmp_path):
    async def refuse(request):
        return {"allowed": False, "status": {"message": "not today"}}

    async with serving_webhooks(tmp_path) as hooks:
        hooks.add("refuse", refuse)
        service = {"namespace": "default", "name": "hooks", "path": "/refuse"}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
        hook = {"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule]}
        configuration = {
            **core("ValidatingWebhookConfiguration", "hooks"),
            "apiVersion": "admissionregistration.k8s.io/v1",
            "webhooks": [{**hook, "clientConfig": {"service": service, "caBundle": hooks.bundle}}],
        }
        spec = {"selector": {"app": "p"}, "ports": [{"port": 443, "targetPort": 9443}]}
        apiserver.apply([configuration, core("Service", "hooks", spec=spec)])
        await apiserver.async_wait_for("endpoints", "hooks")
        with pytest.raises(ApiError, match="no endpoints available"):
            apiserver.apply(core("Secret", "s"))
        apiserver.apply(pod())
        await apiserver.async_wait_for("endpoints", "hooks", lambda found: found["subsets"][0]["addresses"])
        with pytest.raises(ApiError, match=r"hooks\.default\.svc:443/refuse.*no script maps this port"):
            apiserver.apply(core("Secret", "s"))
        apiserver.script(labels="app=p", ports={9443: urlsplit(hooks.url).port})
        with pytest.raises(ApiError, match="not today"):
            await asyncio.to_thread(apiserver.apply, core("Secret", "s"))


def test_scripts_come_and_go_over_debug(apiserver, tmp_path):
    apiserver.apply(pod())
    (tmp_path / "script").write_text(json.dumps({"name": "p", "behavior": "unready", "ports": {"80": 8080}}))
    made = json.loads(kubectl(apiserver, "create", "--raw", "/debug/scripts", "-f", str(tmp_path / "script")))
    assert json.loads(kubectl(apiserver, "get", "--raw", "/debug/scripts")) == {"items": [made]}
    apiserver.wait_for("pods", "p", "Ready=False")
    kubectl(apiserver, "delete", "--raw", f"/debug/scripts/{made['id']}")
    apiserver.wait_for("pods", "p", "Ready")


async def test_scripts_come_from_a_file(tmp_path):
    file = tmp_path / "scripts.yaml"
    file.write_text("- {name: q}\r\n---\r\n---\r\nname: p\r\nexitCode: 7\r\nports: {80: 8080}\r\n", encoding="utf-16")
    async with running(Config(nodes=1, script_files=(file,))) as server:
        client = server.context.client
        made = pod(nodeName="node-1", restartPolicy="Never")
        await client.create("pods", {**made, "metadata": {"name": "p", "namespace": "default"}})
        (failed,) = await eventually(lambda: client.select("pods", fields="status.phase=Failed"))
    assert status_of(failed)["state"]["terminated"]["exitCode"] == 7
    file.write_text("- {name: q}\n- {behaviour: crash}\n")
    with pytest.raises(StartupError, match=r"scripts\.yaml, script 2: .*`behaviour`"):
        async with running(Config(nodes=1, script_files=(file,))):
            pass


def test_helm_tests_its_own_chart(tmp_path):
    with ApiServer(nodes=1) as server:
        run(server, "helm", "create", "chart", cwd=tmp_path)
        run(server, "helm", "install", "demo", "./chart", cwd=tmp_path)
        assert "Succeeded" in run(server, "helm", "test", "demo", "--logs", "--timeout=60s")


def test_what_a_function_raises_fails_a_test_that_would_have_passed(tmp_path):
    (tmp_path / "test_raises.py").write_text(RAISING_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120).stdout
    assert "no such table" in said
    assert said.splitlines()[-1].startswith("1 failed in")
