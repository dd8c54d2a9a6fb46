"""`apiserver sweep` and `apiserver run`. tests/clients sweeps the Go example."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from apiserver.cli.sweep.output import telling_lines

PLANTED = Path(__file__).parents[1] / "fixture/planted"
APISERVER = [sys.executable, "-m", "apiserver"]
ORDERS = """
from controllers import *
send("POST", CONFIGMAPS, {"metadata": {"name": "setup"}})
reconciled(place_order, True)
count = len(send("GET", SECRETS)["items"])
sys.exit(0 if count == 1 else f"\\x1b[2J<{count}> orders")
"""


def apiserver(folder, *arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(PLANTED), "KUBECONFIG": str(folder / "absent"), **variables}
    return subprocess.run([*APISERVER, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def python(source):
    return ["--", sys.executable, "-c", source]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", pid], capture_output=True, text=True).stdout
    return state[:1] not in ("", "Z")


def test_a_finding_is_reported_and_replayed(tmp_path):
    (tmp_path / "orders.py").write_text(ORDERS)
    flags = "-j2 --controllers none --skip create:cm --fault error,timeout-after-commit --json a.json --junit b/c.xml"
    done = apiserver(tmp_path, "sweep", *flags.split(), "--", sys.executable, "orders.py")
    assert done.returncode == 1, done.stdout + done.stderr
    for line in (
        "sweep: 1 writes, 2 runs to make",
        "sweep: 1/2 runs",
        "sweep: FAILED timeout-after-commit at create secrets #1 by admin: exit code 1:",
        "    the client retried after 0.",
        "    left over: 1 more secrets",
        "1 writes, 2 runs: 1 failed, 1 passed",
    ):
        assert f"\n{line}" in done.stdout
    assert "\x1b" not in done.stdout
    passed, failed = json.loads((tmp_path / "a.json").read_text())["pairs"]
    assert (passed["result"], failed["result"], failed["client"]["kind"]) == ("passed", "failed", "retried")
    [suite] = ElementTree.parse(tmp_path / "b/c.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert "<2> orders" in suite.find("testcase/failure").text

    replayed = apiserver(tmp_path, *shlex.split(failed["replay"])[1:])
    assert replayed.returncode == 1 and "<2> orders" in replayed.stderr
    assert replayed.stdout.startswith("FAILED timeout-after-commit")


def test_a_client_that_goes_on_or_hangs(tmp_path):
    source = """
from controllers import *
is_made = send("POST", SECRETS, {"metadata": {"name": "a"}}, tolerating=500)
send("POST", SECRETS, {"metadata": {"name": "b"}})
sys.exit(0 if is_made else 3)
"""
    done = apiserver(tmp_path, "sweep", "--fault=error", "--limit=1", *python(source))
    assert "the client went on without retrying, to create secrets default/b;" in done.stdout
    assert "CUT at its limit: 1 more" in done.stdout
    hung = apiserver(tmp_path, "sweep", "--timeout=0.1", "--", "sleep", "1000")
    assert hung.returncode == 2 and "it did not end in" in hung.stdout


OWN_WRITES = """
from controllers import *
def create(name):
    try:
        send("POST", SECRETS, {"metadata": {"name": name}})
    except RefusedError as error:
        return json.loads(error.answer)["message"]

if error := create("by-the-test"):
    sys.exit(error)
if error := create("by-a-controller-that-gives-up"):
    send("POST", CONFIGMAPS, {"metadata": {"name": "status"}, "data": {"failed": error}})
    sys.exit(f"its status is: {error}")
"""


def test_the_tests_own_writes_are_told_apart(tmp_path):
    done = apiserver(tmp_path, "sweep", "-j2", "--fault=error", *python(OWN_WRITES))
    assert done.returncode == 1 and "2 failed" in done.stdout and "1 seem to be at the test's own" in done.stdout
    finding, false_alarm = done.stdout.split("\nFAILED error at create secrets #")[1:]
    assert finding.startswith("2") and "false alarm" not in finding and "false alarm" in false_alarm

    flags = ["--fault=error", "--limit=1", "--excuse-own-writes", "--json=a.json"]
    done = apiserver(tmp_path, "sweep", *flags, *python(OWN_WRITES))
    assert done.returncode == 2 and "each write that came was the test's own" in done.stdout
    [pair] = json.loads((tmp_path / "a.json").read_text())["pairs"]
    assert (pair["result"], pair["testsOwnWrite"]) == ("excused", True)


def test_each_server_that_the_command_starts_is_swept_by_itself(tmp_path):
    (tmp_path / "package").mkdir()
    source = """
from controllers import *
import subprocess
for name in ("first", "second"):
    os.environ["KUBECONFIG"] += name
    serve = [sys.executable, "-m", "apiserver", "serve", "--port=0", "--kubeconfig", os.environ["KUBECONFIG"]]
    server = subprocess.Popen(serve, cwd="package", stdout=subprocess.PIPE)
    server.stdout.readline()
    # The server is left running, as by a test that panics.
    if not send("POST", SECRETS, {"metadata": {"name": "a"}}, tolerating=500):
        sys.exit(name)
"""
    # pytest's own folders are too deep for a socket.
    with tempfile.TemporaryDirectory() as scratch:
        done = apiserver(tmp_path, "sweep", "--fault=error", "--json=a.json", *python(source), TMPDIR=scratch)
        assert os.listdir(scratch) == []
    assert {pair["pair"]: pair["failure"] for pair in json.loads((tmp_path / "a.json").read_text())["pairs"]} == {
        "error:create:secrets:1:admin,cluster=./package": "exit code 1: first",
        "error:create:secrets:1:admin,cluster=./package@2": "exit code 1: second",
    }, done.stdout + done.stderr


AN_EVENT = """send("POST", "/api/v1/namespaces/default/events", {"metadata": {"name": "a"}})"""
ONLY_ONCE = """
from controllers import *
if os.path.exists("ran"):
    sys.exit({})
open("ran", "w").close()
place_order(False)
"""


@pytest.mark.parametrize(
    ("source", "code", "line"),
    [
        ("exit('no')", 2, "the command fails without faults (exit code 1: no), so nothing was swept"),
        ("pass", 2, "no client sent a write that the sweep covers, so nothing was swept"),
        (ONLY_ONCE.format(0).replace("place_order(False)", AN_EVENT), 2, "left out:\n   1 create:events by admin ("),
        (ONLY_ONCE.format(0), 2, "no write came a second time, so nothing was swept"),
        (ONLY_ONCE.format(1), 1, "BROKEN error at create secrets #1"),
    ],
    ids=["fails", "no writes", "left out", "cached", "stateful"],
)
def test_it_never_passes_for_the_wrong_reason(tmp_path, source, code, line):
    done = apiserver(tmp_path, "sweep", "--fault=error", "--junit=a.xml", *python(source))
    assert done.returncode == code and line in done.stdout, done.stdout + done.stderr
    assert ElementTree.parse(tmp_path / "a.xml").find("testsuite/testcase/error") is not None


def test_run_gives_a_cluster_and_the_commands_exit_code(tmp_path):
    (tmp_path / "a.yaml").write_text("{apiVersion: v1, kind: Secret, metadata: {name: loaded}}")
    source = """
from controllers import *
send("GET", f"{SECRETS}/loaded"), send("GET", "/debug/settle?quiet=0")
print(sys.argv[1:], os.environ["APISERVER_FLAGS"], os.environ.get("KUBERNETES_MASTER"))
sys.exit(7)
"""
    too_deep_for_a_socket = tmp_path / ("a" * 100)
    too_deep_for_a_socket.mkdir()
    variables = {"KUBERNETES_MASTER": "x", "TMPDIR": str(too_deep_for_a_socket)}
    done = apiserver(tmp_path, "run", "--port=0", "--load", "a.yaml", *python(source), "--", "-j", **variables)
    assert (done.returncode, done.stdout) == (7, f"['--', '-j'] --load {tmp_path / 'a.yaml'} None\n"), done.stderr


def test_an_interrupted_sweep_leaves_nothing_running(tmp_path):
    os.mkfifo(tmp_path / "pids")
    # As envtest's programs do, the child has a process group of its own.
    source = """
import os, subprocess
child = subprocess.Popen(["sleep", "1000"], process_group=0)
with open("pids", "w") as file:
    print(os.getpid(), child.pid, file=file)
child.wait()
"""
    with subprocess.Popen([*APISERVER, "sweep", *python(source)], cwd=tmp_path, stdout=subprocess.PIPE) as sweep:
        pids = (tmp_path / "pids").read_text().split()
        sweep.send_signal(signal.SIGTERM)
        assert b"incomplete" in sweep.communicate()[0]
    assert sweep.returncode == 130
    while any(map(is_running, pids if sys.platform == "linux" else pids[:1])):
        pass


def test_an_interrupted_sweep_still_writes_its_report(tmp_path):
    os.mkfifo(tmp_path / "second")
    source = ONLY_ONCE.format("open('second').read() or signal.pause()").replace("\nif", "\nimport signal\nif")
    command = [*APISERVER, "sweep", "--json=a.json", *python(source)]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(PLANTED)}) as sweep:
        (tmp_path / "second").write_text("")
        sweep.send_signal(signal.SIGINT)
    report = json.loads((tmp_path / "a.json").read_text())
    assert sweep.returncode == 130 and not report["swept"] and "interrupted after 0 of 6 runs" in report["summary"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep", "give a command after --"),
        ("sweep --fault fire -- true", "faults are all, or a list"),
        ("sweep --replay error -- true", "is not FAULT:VERB"),
        ("sweep --data-dir a -- true", "each run needs a new cluster"),
        ("sweep --load absent.yaml -- true", "absent.yaml"),
        ("run -- ./absent", "cannot run './absent'"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    done = apiserver(tmp_path, *arguments.split())
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


GINKGO = """
  {"level":"error","msg":"Reconciler error"}
  [FAILED] in [It] - /src/a_test.go:92 @ 03:42:51.957
  << Timeline
  [FAILED] Expected success, but got an error:
      <*errors.StatusError | 0x2f10492ec820>:
      it broke
      {
          ErrStatus: {},
      }
  In [It] at: /src/a_test.go:92 @ 03:42:51.957
Summarizing 2 Failures:
  [FAIL] Jobs [It] has one
  [FAIL] Jobs [It] has none
"""


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        (
            GINKGO,
            [
                "[FAIL] Jobs [It] has one",
                "[FAILED] a_test.go:92: Expected success, but got an error: it broke",
                "and 1 more",
            ],
        ),
        ("  a_test.go:9:\n    Error:\tNot equal\nFAIL\n", ["a_test.go:9: Error: Not equal"]),
        (
            "FAIL: test_a (x.A.test_a)\nTraceback:\n  File\nAssertionError: no\nFAILED (failures=1)",
            ["FAIL: test_a (x.A.test_a) AssertionError: no"],
        ),
        ("[ERROR]   ATest.one:9 exists. Received status: Status(code=409)", ["[ERROR]   ATest.one:9 exists."]),
        (
            "  a_test.go:1: took 0.7s\n--- FAIL: TestA (0.1s)\n  a_test.go:9: two Jobs\nFAIL\n",
            ["--- FAIL: TestA (0.1s)", "a_test.go:9: two Jobs"],
        ),
        ("--- FAIL: TestA (1s)\n  --- FAIL: TestA/b (1s)\n", ["--- FAIL: TestA/b (1s)"]),
        ("  [FAIL] Jobs [It] has one\n--- FAIL: TestA\n", ["[FAIL] Jobs [It] has one"]),
        ("[ERROR] Failures:\n[ERROR]   ATest.one:9 no\n[ERROR] help\n", ["[ERROR]   ATest.one:9 no"]),
        ("first\nwhy\ncleaning up\n", ["why"]),
    ],
)
def test_the_lines_that_say_why(output, lines):
    assert telling_lines(output, "  a_test.go:1: took 0.2s\ncleaning up\n") == lines
