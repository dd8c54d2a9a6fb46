import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.api import connection_settings
from tests.support.programs import program

CHECKOUT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "apiserver"]


@contextmanager
def serving(*flags, command=COMMAND, cwd=None):
    """Yields the process, and the lines that it prints once ready."""
    arguments = [*command, "serve", "--port=0", *flags]
    with subprocess.Popen(arguments, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(5)]
            assert "ready" in lines[0], process.stderr.read()
            yield process, lines
        finally:
            process.terminate()


def finished(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60)


def test_the_commands_that_it_prints_work(tmp_path):
    with serving() as (_, lines):
        path = os.pathsep.join([str(Path(program("kubectl")).parent), os.environ["PATH"]])
        script = ["sh", "-ec", "".join(lines[1:])]
        output = subprocess.run(script, env={"PATH": path, "HOME": tmp_path}, capture_output=True, text=True).stdout
    assert "pod/web created" in output and '"kind": "PodList"' in output


def test_a_kubeconfig_is_private_and_keeps_its_other_clusters(tmp_path):
    other = {"name": "work", "cluster": {"server": "https://work.example.test"}}
    (path := tmp_path / "config").write_text(yaml.safe_dump({"clusters": [other]}))
    with serving(f"--kubeconfig={path}"):
        assert path.stat().st_mode & 0o777 == 0o600
        clusters = yaml.safe_load(path.read_text())["clusters"]
        assert other in clusters and len(clusters) == 2


def test_sigterm_ends_it_with_a_watch_open(tmp_path):
    with (
        serving(f"--kubeconfig={tmp_path}/config") as (process, _),
        httpx.Client(**connection_settings(tmp_path / "config")) as http,
        http.stream("GET", "/api/v1/pods?watch=true") as watch,
    ):
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), watch.read(), process.stderr.read()) == (0, b"", "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--port=BUSY", "cannot listen on 127.0.0.1"),
        ("--plain-http --host=0.0.0.0", "loopback only"),
        ("--etcd-cafile=ca.crt", "--etcd-cafile needs --etcd"),
        ("--load=absent.yaml", "absent.yaml: No such file"),
        ("--controllers=cron", "no controller 'cron'"),
        ("--nodes=5001", "from 0 to 5000"),
        ("--service-cluster-ip-range=ten", "ten"),
    ],
)
def test_what_keeps_it_from_starting_is_one_line(flags, message):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = finished("serve", "--port=0", *flags.replace("BUSY", str(busy.getsockname()[1])).split())
    assert done.returncode and message in done.stderr and done.stderr.count("\n") == 1


def test_the_cache_command_pauses_and_resumes(apiserver):
    assert re.search(r"^pods +paused", finished("cache", "pause", "po").stdout, re.MULTILINE)
    assert re.search(r"^nodes +ready", finished("cache", "status").stdout, re.MULTILINE)
    assert "no resource type" in finished("cache", "pause", "ponies").stderr
    with subprocess.Popen([*COMMAND, "cache", "status", "--watch"], stdout=subprocess.PIPE, text=True) as live:
        try:
            assert next(line for line in live.stdout if line.startswith("pods ")).split()[1] == "paused"
            finished("cache", "resume", "pods")
            assert any(line.split()[:2] == ["pods", "ready"] for line in live.stdout)
        finally:
            live.kill()


@pytest.mark.apiserver(full_cluster=True)
def test_the_cache_command_signs_in_with_a_client_certificate(apiserver):
    assert re.search(r"^nodes +ready", finished("cache", "status").stdout, re.MULTILINE)


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_log_line_has_fields_and_keeps_a_users_text_harmless(style):
    with serving("--plain-http", "--log-requests", f"--log-format={style}") as (process, lines):
        httpx.get(shlex.split(lines[4])[-1].replace("pods", "namespaces/shop/pods/a%0A%1Bb"), trust_env=False)
        line = process.stderr.readline()
    assert "\x1b" not in line
    if style == "json":
        assert json.loads(line).items() >= {"resource": "pods", "namespace": "shop", "name": "a\n\x1bb"}.items()
    else:
        assert r'resource="pods" namespace="shop" name="a\n\u001bb"' in line


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    subprocess.run([sys.executable, "-m", "zipfile", "--extract", wheel, tmp_path], check=True)
    where = [sys.executable, "-c", "import apiserver; print(apiserver.__file__)"]
    assert subprocess.run(where, cwd=tmp_path, capture_output=True, text=True).stdout.startswith(str(tmp_path))
    with serving("--plain-http", cwd=tmp_path) as (_, lines):
        url = shlex.split(lines[4])[-1].replace("pods", "namespaces")
        assert httpx.post(url, json={"metadata": {"name": "a"}}, trust_env=False).status_code == 201
