"""Where the stand-ins' lines go, under programs that are named and that behave as `go test` and a test program do.

tests/clients has the same under the real ones. Each run has a session of its own, so it has no terminal.
"""

import json
import os
import shutil
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.envtest import write_assets
from tests.support.programs import free_ports
from tests.support.waiting import until

# As envtest: it drops the program's output, and tries again if that fails. It stops the program when its input ends.
TEST_PROGRAM = """
import json, subprocess, sys, threading
input_ended = threading.Event()
threading.Thread(target=lambda: (sys.stdin.read(), input_ended.set()), daemon=True).start()
for attempt in range(2):
    program = subprocess.Popen(json.loads(sys.argv[1]), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while program.poll() is None and not input_ended.wait(0.02):
        pass
    program.terminate()
    if program.wait() != 1:
        break
import os; os._exit(0)
"""
# As `go test ./...`: it keeps the test program's output apart, and then prints a line of its own.
RUNNER = '(exec "$@" >>"$TMPDIR/package.log" 2>&1); echo "ok, the last line of go test" >&2'
ANNOUNCEMENT = "apiserver: envtest runs on apiserver, not on the real kube-apiserver. It answers as v1.36."


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assets")
    write_assets(folder, "--kubernetes-version=1.36.x")
    (folder / "go").symlink_to(shutil.which("sh"))
    return folder


class Suite:
    def __init__(self, assets, folder):
        self._assets = assets
        self._folder = folder
        self.port = free_ports(1)[0]
        authority = Certificate("CN=serving", *IS_AUTHORITY)
        Certificate("CN=api", LOOPBACK, issuer=authority).write(folder, "apiserver")
        self._tls = ssl.create_default_context(cadata=authority.pem.decode())
        (folder / "tokens").write_text("admin,admin,admin,system:masters\n")

    @contextmanager
    def running(self, *flags, stderr=subprocess.DEVNULL, runner=RUNNER, program="kube-apiserver"):
        usual = [f"--secure-port={self.port}", f"--cert-dir={self._folder}", f"--token-auth-file={self._folder}/tokens"]
        usual = [*usual, "--authorization-mode=RBAC"] if program == "kube-apiserver" else []
        started = json.dumps([str(self._assets / program), *usual, *flags])
        test = [sys.executable, "-S", "-c", TEST_PROGRAM, started, "-test.paniconexit0"]
        command = [self._assets / "go", "-c", runner, "go", *test]
        environment = {**os.environ, "TMPDIR": str(self._folder)}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stderr=stderr, env=environment, start_new_session=True
        ) as go:
            yield go

    def get(self, path):
        def answer():
            try:
                url = f"https://127.0.0.1:{self.port}{path}"
                headers = {"Authorization": "Bearer admin"}
                return [httpx.get(url, verify=self._tls, headers=headers, trust_env=False, timeout=30)]
            except httpx.TransportError:
                return None

        return until(answer, 120)[0]

    @property
    def package_output(self):
        return (self._folder / "package.log").read_text()


@pytest.fixture
def suite(assets, tmp_path):
    return Suite(assets, tmp_path)


def test_warnings_reach_the_runner_and_an_absent_api_says_why(suite):
    flags = ["--runtime-config=api/all=true", "--feature-gates=CoordinatedLeaderElection=true", "--event-ttl=1m"]
    with suite.running(*flags, stderr=subprocess.PIPE) as go:
        assert suite.get("/version").json()["minor"] == "36"
        assert suite.get("/apis/resource.k8s.io/v1beta2/deviceclasses").status_code == 200
        for _ in range(2):
            absent = suite.get("/apis/coordination.k8s.io/v1beta1")
        assert absent.status_code == 404
        why = "apiserver lacks coordination.k8s.io/v1beta1, which --runtime-config turns on with api/all"
        assert why in absent.json()["message"]
        assert why in absent.headers["Warning"]
        # A real cluster has none of these either.
        for path in ("/apis/batch/v1beta1", "/apis/apps/v1/namespaces/default/deployments/a", "/apis/a.test/v1alpha1"):
            assert "lacks" not in suite.get(path).text
        assert "Warning" not in suite.get("/api/v1/namespaces/default").headers
        output = go.communicate()[1].decode()
    said = ["--event-ttl has no effect", "api/all=true", "CoordinatedLeaderElection=true", ANNOUNCEMENT, why]
    assert [output.count(text) for text in said] == [1] * len(said), output
    assert suite.package_output == ""


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_line_is_not_lost_where_the_runner_writes_to_a_file(suite, tmp_path, mode):
    with (tmp_path / "log").open(mode) as log, suite.running(stderr=log):
        # Where the kernel does not share the runner's descriptor, the line comes in a header.
        header = suite.get("/api/v1/namespaces/default").headers.get("Warning", "")
    written = (tmp_path / "log").read_text()
    assert (written + header).count(ANNOUNCEMENT) == 1
    assert written.endswith("ok, the last line of go test\n")
    assert mode == "w" or not header


@pytest.mark.parametrize(
    ("program", "flag", "reason"),
    [
        ("kube-apiserver", "--allow-privileged=false", "--allow-privileged=false is not supported"),
        ("kube-apiserver", "--anonymous-auth=false", "an anonymous GET of /healthz, would fail"),
        ("etcd", "--listen-client-urls=https://127.0.0.1:1", "cannot start as etcd"),
    ],
)
def test_a_refusal_is_printed_once_beside_the_failure(suite, program, flag, reason):
    with suite.running(flag, program=program) as go:
        go.wait()
    assert suite.package_output.count(reason) == 1


def test_a_refusal_that_can_be_printed_nowhere_answers_each_request(suite):
    with suite.running("--allow-privileged=false", runner='"$@" 2>/dev/full'):
        assert suite.get("/healthz").status_code == 200
        assert suite.get("/api/v1/namespaces/default").status_code == 200
        refusal = suite.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    assert refusal.status_code == 501
    assert "--allow-privileged=false is not supported" in refusal.json()["message"]


def test_a_warning_that_can_be_printed_nowhere_is_sent_once_as_a_header(suite):
    with suite.running(runner='exec 2>/dev/full; "$@"; true'):
        headers = [suite.get("/api/v1/namespaces/default").headers.get("Warning", "") for _ in range(2)]
    assert [ANNOUNCEMENT in header for header in headers] == [True, False]


def test_a_folder_whose_python_has_gone_says_so(assets, tmp_path):
    script = (assets / "etcd").read_text().replace(sys.executable, str(tmp_path / "gone"))
    (tmp_path / "etcd").write_text(script)
    (tmp_path / "etcd").chmod(0o755)
    (tmp_path / "go").symlink_to(assets / "go")
    suite = Suite(tmp_path, tmp_path)
    with suite.running(program="etcd") as go:
        go.wait()
    assert "run `apiserver envtest` again" in suite.package_output
