"""What a process pod cannot see of the machine, and what happens where the sandbox breaks or cannot be made."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from apiserver.config import Config, StartupError, check_config
from apiserver.node.runtimes.process import obstacles
from apiserver.node.runtimes.process.private import PrivateFiles
from apiserver.node.runtimes.process.unsupported import warnings_for
from apiserver.testing import ApiServer
from tests.node.support import await_phase, await_state, container, mounted, pod, shell, status_of
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import kubectl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
CONNECT = """
import socket, sys
for path in sys.argv[1:]:
    if socket.socket(socket.AF_UNIX).connect_ex(path) == 0:
        print(path)
"""


@pytest.fixture
def home(bubblewrap, monkeypatch):
    """Outside /tmp, of which a container has its own, and short enough for a socket's path."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.setenv("HOME", folder)
        yield Path(folder)


def cluster():
    return ApiServer(nodes=1, runtime="process")


def start(server, name="p", host_path=None):
    if host_path:
        server.apply(
            pod(name, shell(**mounted("/host")), volumes=[{"name": "v", "hostPath": {"path": str(host_path)}}])
        )
    else:
        server.apply(pod(name, shell()))
    server.wait_for("pods", name, "Ready", timeout=30)


def write(path, text):
    """As editors and kubectl do, by a rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name("draft")
    draft.write_text(text)
    draft.replace(path)


def files_with(server, word, *folders):
    return kubectl(
        server, "exec", "p", "--", "sh", "-c", f'grep -Rls {word} "$@"; true', "-", *map(str, folders)
    ).split()


def listening_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return socket.create_server(str(path), family=socket.AF_UNIX)


def connectable(server, *paths):
    return kubectl(server, "exec", "p", "--", sys.executable, "-ISc", CONNECT, *map(str, paths)).split()


def test_a_private_file_stays_hidden_however_it_comes_to_be(home, monkeypatch):
    replaced, later, rebuilt, link = (home / name for name in ("a/config", "b/c/config", "d/config", "link"))
    for path in (replaced, rebuilt, home / "target"):
        write(path, "secret")
    link.symlink_to("target")
    write(home / "a/notes", "secret, but nobody said so")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (replaced, later, rebuilt, link))))
    with cluster() as server:
        start(server, host_path=home)
        rebuilt.unlink()
        rebuilt.parent.rmdir()
        for path in (replaced, later, rebuilt, link, home / ".kube/config"):
            write(path, "secret")
        assert files_with(server, "secret", home, "/host") == [f"{home}/a/notes", "/host/a/notes"]


def test_other_folders_show_their_changes_and_none_can_be_written(home):
    write(home / "project/old", "word")
    with cluster() as server:
        start(server)
        write(home / "project/new", "word")
        assert sorted(files_with(server, "word", home)) == [f"{home}/project/new", f"{home}/project/old"]
        assert kubectl(server, "exec", "p", "--", "sh", "-c", f"touch {home}/x 2>/dev/null || echo no") == "no\n"


def test_a_mount_and_a_working_directory_can_be_made_beside_a_private_file(home):
    app = shell("touch here ../data/there; pwd", workingDir=f"{home}/work", **mounted(f"{home}/data"))
    with cluster() as server:
        server.apply(pod("p", app, volumes=[{"name": "v", "emptyDir": {}}], restartPolicy="Never"))
        await_phase(server, "Succeeded")
    assert list(home.iterdir()) == []


def test_of_a_very_full_folder_beside_a_private_file_a_pod_sees_what_it_names(home):
    for number in range(4000):
        (home / str(number)).touch()
    with cluster() as server:
        server.apply(pod("p", shell(f"cat {home}/7; ls {home}"), restartPolicy="Never"))
        await_phase(server, "Succeeded")
        assert kubectl(server, "logs", "p") == "7\n"


def test_the_audit_log_and_its_rotated_files_are_hidden(tmp_path):
    _, hidden = PrivateFiles(Config(audit_log_path=str(tmp_path / "audit.log"))).hidden_now()
    names = ["audit.log", "audit-2025-01-02T03-04-05.678.log", "audit-notes.log"]
    assert [tmp_path / name in hidden for name in names] == [True, True, False]
    assert tmp_path in hidden.folders


def test_the_users_sockets_are_hidden(home, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "runtime"))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "keys/agent"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/engine/docker.sock")
    unusual = home / "project/database.sock"
    usual = ["runtime/bus", "keys/agent", "engine/docker.sock", ".docker/run/docker.sock", ".gnupg/S.gpg-agent"]
    for name in usual:
        (home / name).parent.mkdir(parents=True)
    with listening_at(unusual), cluster() as server:
        start(server, host_path=home)
        listeners = [listening_at(home / name) for name in usual]
        try:
            assert connectable(server, unusual, *(home / name for name in usual)) == []
            # A volume is the way to give a pod a socket on purpose, but never one of the usual ones.
            in_volume = [f"/host/{name}" for name in ("project/database.sock", *usual)]
            assert connectable(server, *in_volume) == in_volume[:1]
            volumes = [{"name": "v", "hostPath": {"path": str(home / "engine/docker.sock"), "type": "Socket"}}]
            server.apply(pod("q", shell(**mounted("/run/docker.sock")), volumes=volumes))
            waiting = await_state(server, "waiting", "CreateContainerError", pod="q")["state"]["waiting"]
            assert "no pod may see" in waiting["message"]
        finally:
            for listener in listeners:
                listener.close()


def spawners():
    """This process' children that run spawner.py."""
    children = [pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()]
    return [int(pid) for pid in children if b"spawner.py" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def kill_spawner():
    (pid,) = spawners()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not spawners())


def test_a_spawner_that_dies_is_started_again_and_its_pods_go_on(home, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    with cluster() as server:
        start(server, "before")
        kill_spawner()
        start(server, "after")
        assert kubectl(server, "exec", "before", "--", "hostname") == "before\n"
        assert status_of(server.get("pods", "before"))["restartCount"] == 0
        kill_spawner()
    assert list(home.glob("apiserver-*")) == []


@pytest.mark.parametrize(
    ("file", "content", "remedy"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_restrict_unprivileged_userns=0"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "kernel.unprivileged_userns_clone=1"),
        (".dockerenv", "", "--security-opt seccomp=unconfined"),
    ],
)
def test_an_obstacle_is_named_with_its_remedy(tmp_path, file, content, remedy):
    assert obstacles.explain("denied", tmp_path) == "bubblewrap or user namespaces do not work here (denied)"
    write(tmp_path / file, content)
    assert remedy in obstacles.explain("denied", tmp_path)


def test_where_namespaces_are_forbidden_the_event_and_the_log_say_what_to_do(home):
    script = """
import pathlib
from apiserver.node.runtimes.process.unsupported import warnings_for
from apiserver.testing import ApiServer
from tests.node.support import await_event, pod, shell
# This counts in the user namespace that bubblewrap has made for the test, and not on the machine.
assert pathlib.Path("/proc/self/uid_map").read_text().split()[2] == "1"
pathlib.Path("/proc/sys/user/max_user_namespaces").write_text("0")
with ApiServer(nodes=1, runtime="process") as server:
    server.apply(pod("p", shell()))
    print(await_event(server, "NoSandbox")["message"])
"""
    confined = [program("bwrap"), "--unshare-user", "--uid", "0", "--cap-add", "ALL", "--dev-bind", "/", "/"]
    done = subprocess.run([*confined, sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    for output in (done.stdout, done.stderr):
        assert "sudo sysctl -w user.max_user_namespaces=" in output, done.stderr


def test_windows_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(StartupError, match=r"does not work on Windows.*WSL 2"):
        check_config(Config(nodes=1, runtime="process"))


def test_without_a_sandbox_a_container_that_asks_for_a_user_does_not_run_as_root(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    app = container(command=["/usr/bin/id", "-u"], securityContext={"runAsUser": 1234})
    with cluster() as server:
        server.apply(pod("p", app, restartPolicy="Never"))
        await_phase(server, "Succeeded")
        monkeypatch.undo()
        assert int(kubectl(server, "logs", "p")) == (os.geteuid() or 1234)


@pytest.mark.parametrize(
    ("spec", "security", "named"),
    [
        ({"runtimeClassName": "gvisor"}, {}, "runtimeClassName"),
        ({"securityContext": {"supplementalGroups": [5]}}, {}, "supplementalGroups"),
        ({}, {"capabilities": {"add": ["NET_BIND_SERVICE", "NET_ADMIN"]}}, "lacks NET_ADMIN"),
        ({"securityContext": {"seccompProfile": {"type": "Localhost"}}}, {}, "seccompProfile"),
    ],
)
def test_a_setting_without_effect_raises_a_warning(spec, security, named):
    app = container(securityContext=security)
    ((_, message),) = warnings_for(pod("p", app, **spec), app)
    assert named in message


def test_a_host_path_that_one_pod_made_is_there_for_the_next(home):
    with cluster() as server:
        for name, kind, script in (("a", "DirectoryOrCreate", "touch /host/x"), ("b", "Directory", "ls /host/x")):
            volumes = [{"name": "v", "hostPath": {"path": str(home / "new"), "type": kind}}]
            server.apply(pod(name, shell(script, **mounted("/host")), volumes=volumes, restartPolicy="Never"))
            await_phase(server, "Succeeded", name)
    assert list(home.iterdir()) == []
