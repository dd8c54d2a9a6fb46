"""`--runtime process`, under bubblewrap and without it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from apiserver.config import Config, StartupError
from apiserver.server import running
from apiserver.testing import ApiServer
from tests.node.support import (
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
)
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import core, kubectl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
EMPTY = [{"name": "v", "emptyDir": {}}]
PYTHON = [sys.executable, "-I", "-S", "-c"]
SERVE = """
import socket, sys
listener = socket.create_server((sys.argv[1], 80))
while True:
    with listener.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + socket.gethostname().encode())
"""


@pytest.fixture
def no_bubblewrap(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("sh", "sleep", "setsid", "cat", "tr", "kubectl"):
        (tmp_path / "bin" / name).symlink_to(program(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.fixture
def sandboxed(bubblewrap):
    with ApiServer(nodes=1, runtime="process") as server:
        yield server


@pytest.fixture(params=["bubblewrap", "no_bubblewrap"])
def cluster(request):
    request.getfixturevalue(request.param)
    with ApiServer(nodes=1, runtime="process") as server:
        yield server


def output_of(server, app, name="p", **spec):
    server.apply(pod(name, app, restartPolicy="Never", **spec))
    server.wait_for("pods", name, lambda found: found["status"]["phase"] in ("Succeeded", "Failed"), timeout=30)
    return kubectl(server, "logs", name)


def processes_with(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in file.read_bytes():
                found.append(file.parent.name)
        except OSError:
            continue
    return found


def daemon():
    """A script that leaves a process behind in a session of its own, and the word by which to find that."""
    word = f"600.{uuid.uuid4().int % 10**12}"
    return f"setsid sleep {word} & sleep {word}", word


def test_a_command_runs_in_the_checkout_with_its_own_environment_alone(cluster, monkeypatch):
    monkeypatch.setenv("USERS_OWN", "secret")
    env = [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
    script = "echo $POD $(POD) ${USERS_OWN-unset} ${KUBECONFIG-unset} $PWD; echo oops >&2; exit 3"
    lines = output_of(cluster, shell(script, env=env, terminationMessagePolicy="FallbackToLogsOnError")).splitlines()
    assert sorted(lines) == ["oops", f"p p unset unset {Path.cwd()}"]
    end = status_of(cluster.get("pods", "p"))["state"]["terminated"]
    assert (end["exitCode"], sorted(end["message"].splitlines())) == (3, sorted(lines))


def test_a_missing_program_is_a_start_error(cluster):
    cluster.apply(pod("p", container(command=["no-such-program"]), restartPolicy="Never"))
    end = await_state(cluster, "terminated", "StartError")["state"]["terminated"]
    assert (end["exitCode"], end["message"]) == (128, 'exec: "no-such-program": executable file not found in $PATH')


def test_exec_has_streams_and_an_exit_code(cluster):
    cluster.apply(pod("p", shell(env=[{"name": "WHO", "value": "me"}])))
    cluster.wait_for("pods", "p", "Ready")
    done = try_kubectl(
        cluster, "exec", "-i", "p", "--", "sh", "-c", "tr a b; echo $WHO >&2; exit 9", stdin=b"a" * 10**6
    )
    assert (done.returncode, done.stdout, done.stderr[:3]) == (9, b"b" * 10**6, b"me\n")
    assert b"executable file not found" in try_kubectl(cluster, "exec", "p", "--", "no-such-program").stderr


def test_a_container_without_a_command_or_with_a_script_is_simulated(cluster):
    cluster.script(container="scripted", logs="pretending\n")
    cluster.apply(pod("p", container(), shell("exit 1", "scripted")))
    cluster.wait_for("pods", "p", "Ready")
    assert kubectl(cluster, "logs", "p", "-c", "scripted") == "pretending\n"


def test_a_helm_test_that_needs_no_service_really_runs(sandboxed):
    made = pod("p", shell("exit 1"), restartPolicy="Never")
    made["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    sandboxed.apply(made)
    assert await_state(sandboxed, "terminated", "Error")["state"]["terminated"]["exitCode"] == 1


def test_no_process_outlives_its_pod(cluster):
    script, word = daemon()
    cluster.apply(pod("p", shell(script)))
    until(lambda: len(processes_with(f"sleep\0{word}")) == 2)
    cluster.delete("pods", "p", grace_seconds=0)
    until(lambda: not processes_with(word))


def test_processes_and_their_logs_outlast_a_restart_of_the_api_server(cluster):
    cluster.apply(pod("p", shell("echo once; trap 'exit 0' TERM; sleep 600 & wait")))
    cluster.wait_for("pods", "p", "Ready")
    cluster.faults.restart()
    assert until(lambda: kubectl(cluster, "logs", "p")) == "once\n"
    assert status_of(cluster.get("pods", "p"))["restartCount"] == 0
    cluster.delete("pods", "p")
    cluster.wait_for("pods", "p", deleted=True)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "no_bubblewrap"])
def test_no_process_or_volume_outlives_a_killed_server(request, sandbox, tmp_path):
    request.getfixturevalue(sandbox)
    script, word = daemon()
    (tmp_path / "pod.json").write_text(json.dumps(pod("p", shell(script))))
    (tmp_path / "nodes.yaml").write_text("- name: only\n")
    flags = ["--port=0", f"--nodes={tmp_path / 'nodes.yaml'}", "--runtime=process", f"--load={tmp_path / 'pod.json'}"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "apiserver", "serve", *flags]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: len(processes_with(f"sleep\0{word}")) == 2)
            assert list(tmp_path.glob("apiserver-*/pods"))
        finally:
            server.send_signal(signal.SIGKILL)
    until(lambda: not processes_with(word) and not list(tmp_path.glob("apiserver-*/pods")))


@pytest.mark.parametrize("sandbox", ["bubblewrap", "no_bubblewrap"])
def test_pods_come_and_go_and_leave_no_process_file_or_descriptor(request, sandbox, tmp_path, monkeypatch):
    request.getfixturevalue(sandbox)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    count = int(os.environ.get("CHURNED_PODS", 10))
    script, word = daemon()

    def come_and_go(names):
        server.apply([pod(name, shell(f"trap 'exit 0' TERM; {script} & wait")) for name in names])
        for name in names:
            server.wait_for("pods", name, "Ready", timeout=120)
        for name in names:
            server.delete("pods", name)
        server.advance_clock(60)
        until(lambda: server.advance_clock(1) or not server.list("pods"), 120)
        until(lambda: not list(tmp_path.glob("apiserver-*/pods/*")))

    with ApiServer(nodes=2, runtime="process") as server:
        come_and_go(["first"])
        descriptors = len(os.listdir("/proc/self/fd"))
        come_and_go([f"p{number}" for number in range(count)])
        assert processes_with(word) == []
        assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert processes_with(str(tmp_path)) == []
    assert list(tmp_path.glob("apiserver-*")) == []


def test_without_bubblewrap_a_pod_that_needs_it_says_so(no_bubblewrap):
    with ApiServer(nodes=1, runtime="process") as server:
        server.apply(pod("p", shell(**mounted("/data")), volumes=EMPTY))
        waiting = await_state(server, "waiting", "CreateContainerError")["state"]["waiting"]
    assert waiting["message"] == "cannot mount /data: bubblewrap (bwrap) is not installed"


@pytest.mark.parametrize("settings", [{"plain_http": True}, {"host": "0.0.0.0"}])
async def test_it_is_refused_where_others_could_create_pods(settings):
    with pytest.raises(StartupError, match="whoever can create a pod"):
        async with running(Config(nodes=1, runtime="process", **settings)):
            pass


def test_a_pod_reads_the_machines_files_but_no_keys_and_writes_none(bubblewrap, tmp_path, monkeypatch):
    (tmp_path / "open").write_text("open")
    (tmp_path / "kubeconfig").write_text("the developer's")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    with ApiServer(nodes=1, runtime="process") as server:
        script = (
            f"exec 2>/dev/null; cat {tmp_path}/open {tmp_path}/kubeconfig {server.kubeconfig} /host/kubeconfig; "
            f"for f in {tmp_path}/new /host/new /usr/new /tmp/new /new; do touch $f && echo -n ' '$f; done"
        )
        volumes = [{"name": "v", "hostPath": {"path": str(tmp_path)}}]
        assert output_of(server, shell(script, **mounted("/host")), volumes=volumes) == "open /tmp/new /new"


def test_volumes_are_mounted_anywhere_and_follow_their_sources(sandboxed):
    volumes = [
        {"name": "c", "configMap": {"name": "c"}},
        {"name": "s", "secret": {"secretName": "s", "defaultMode": 0o400}},
    ]
    mounts = [
        {"name": "c", "mountPath": "/etc/app"},
        {"name": "s", "mountPath": "/etc/app/secret"},
        {"name": "c", "mountPath": "/usr/share/app/fixed", "subPath": "mode"},
    ]
    script = (
        "until grep -q new /etc/app/mode; do sleep 0.02; done; "
        "cat /etc/app/secret/key /usr/share/app/fixed; stat -Lc ' %a' /etc/app/secret/key; "
        "touch /etc/app/x 2>/dev/null || test -e /etc/passwd && echo -n last words > /dev/termination-log"
    )
    sandboxed.apply([core("ConfigMap", "c", data={"mode": "old"}), core("Secret", "s", stringData={"key": "hush "})])
    sandboxed.apply(pod("p", shell(script, volumeMounts=mounts), volumes=volumes, restartPolicy="Never"))
    sandboxed.wait_for("pods", "p", "Ready")
    sandboxed.patch("configmaps", "c", {"data": {"mode": "new"}})
    assert status_of(await_phase(sandboxed, "Succeeded"))["state"]["terminated"]["message"] == "last words"
    assert kubectl(sandboxed, "logs", "p") == "hush old 400\n"


def test_containers_share_memory_and_run_as_their_user_on_a_terminal(sandboxed):
    script = "cat /dev/shm/note; id -u; stat -c %a /data; pwd; echo $TERM > /dev/tty"
    app = shell(
        script, tty=True, stdin=True, workingDir="/usr/new", securityContext={"runAsUser": 7}, **mounted("/data")
    )
    setup = shell("echo hello > /dev/shm/note", "setup")
    assert output_of(sandboxed, app, initContainers=[setup], volumes=EMPTY) == "hello\n7\n777\n/usr/new\nxterm\n"


def test_a_claim_keeps_its_files_from_one_pod_to_the_next(sandboxed):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    sandboxed.apply(core("PersistentVolumeClaim", "c", spec=claim))
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]
    app = shell("hostname >> /data/names; cat /data/names", **mounted("/data"))
    assert [output_of(sandboxed, app, name, volumes=volumes) for name in "ab"] == ["a\n", "a\nb\n"]


def test_a_sub_path_stays_inside_its_volume(sandboxed):
    setup = shell("ln -s /usr /data/link", "setup", **mounted("/data"))
    sandboxed.apply(pod("p", shell(**mounted("/data", subPath="link")), initContainers=[setup], volumes=EMPTY))
    assert "leads out" in await_state(sandboxed, "waiting", "CreateContainerError")["state"]["waiting"]["message"]


def test_each_pod_has_its_own_ports_and_a_probe_comes_from_outside(sandboxed):
    probe = {"httpGet": {"path": "/", "port": 80}}
    for name, host in (("a", ""), ("b", ""), ("shy", "127.0.0.1")):
        sandboxed.apply(pod(name, container(command=[*PYTHON, SERVE, host], readinessProbe=probe)))
    for name in "ab":
        sandboxed.wait_for("pods", name, "Ready", timeout=30)
        assert kubectl(sandboxed, "get", "--raw", f"/api/v1/namespaces/default/pods/{name}:80/proxy/") == name
    assert "connection refused" in await_event(sandboxed, "Unhealthy", "shy")["message"]
    assert not status_of(sandboxed.get("pods", "shy"))["ready"]
    proxied = try_kubectl(sandboxed, "get", "--raw", "/api/v1/namespaces/default/pods/shy:80/proxy/")
    assert b"connection refused" in proxied.stderr


def test_a_failed_liveness_probe_restarts_even_a_container_that_then_exits_well(sandboxed):
    probe = {"exec": {"command": ["test", "!", "-e", "/tmp/sick"]}, "failureThreshold": 1, "timeoutSeconds": 30}
    sandboxed.apply(pod("p", shell(livenessProbe=probe), restartPolicy="OnFailure"))
    sandboxed.wait_for("pods", "p", "Ready")
    kubectl(sandboxed, "exec", "p", "--", "touch", "/tmp/sick")
    sandboxed.advance_clock(10)
    await_restarts(sandboxed, 1)
    assert await_event(sandboxed, "Killing")["message"] == "Container app failed liveness probe, will be restarted"


def test_hooks_run_and_a_first_process_that_ignores_sigterm_is_killed_after_its_grace(sandboxed):
    hooks = {
        name: {"exec": {"command": ["sh", "-c", f"echo {name} > /proc/1/fd/1"]}} for name in ("postStart", "preStop")
    }
    made = pod("p", container(command=["sleep", "600"], lifecycle=hooks), terminationGracePeriodSeconds=500)
    made["metadata"]["finalizers"] = ["example.test/look"]
    sandboxed.apply(made)
    sandboxed.wait_for("pods", "p", "Ready")
    sandboxed.delete("pods", "p")
    until(lambda: kubectl(sandboxed, "logs", "p") == "postStart\npreStop\n")
    assert sandboxed.get("pods", "p")["status"]["phase"] == "Running"
    sandboxed.advance_clock(500)
    assert status_of(await_phase(sandboxed, "Failed"))["state"]["terminated"]["exitCode"] == 137


@pytest.mark.parametrize("admission", [False, True])
def test_the_in_cluster_config_signs_in_as_the_pods_account(bubblewrap, admission):
    whoami = [program("kubectl"), "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"]
    with ApiServer(nodes=1, runtime="process", service_account_admission=admission) as server:
        server.apply(core("ServiceAccount", "robot"))
        said = output_of(server, container(command=whoami), serviceAccountName="robot")
    assert said == "system:serviceaccount:default:robot"


def test_a_limit_that_is_not_enforced_raises_a_warning(sandboxed):
    sandboxed.apply(pod("limited", shell("true", resources={"limits": {"cpu": "1", "memory": "8Mi"}})))
    assert await_event(sandboxed, "NotEnforced", "limited")["message"].endswith("does not enforce limits.memory")


def test_a_user_who_is_not_root_writes_only_to_tmp_and_volumes(sandboxed):
    script = "for folder in / /run /etc /tmp /data; do touch $folder/x 2>/dev/null && echo $folder; done; true"
    writer = shell(script, securityContext={"runAsUser": 1000}, **mounted("/data"))
    sandboxed.apply(pod("p", writer, volumes=EMPTY, restartPolicy="Never"))
    await_phase(sandboxed, "Succeeded")
    assert kubectl(sandboxed, "logs", "p").split() == ["/tmp", "/data"]


def test_a_pod_finds_its_domain_in_its_host_name_and_its_resolver_file(sandboxed):
    names = {"subdomain": "s", "setHostnameAsFQDN": True, "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}}
    sandboxed.apply(pod("p", shell("uname -n; cat /etc/resolv.conf"), restartPolicy="Never", **names))
    await_phase(sandboxed, "Succeeded")
    assert kubectl(sandboxed, "logs", "p").splitlines() == [
        "p.s.default.svc.cluster.local",
        "search default.svc.cluster.local svc.cluster.local cluster.local",
        "nameserver 10.0.0.10",
        "options ndots:2",
    ]
