"""Scripts say what pods do, so the code under test meets failures and answers that no manifest of its own asks for."""

import kubernetes
import pytest
from kubernetes.stream import stream

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")


@pytest.fixture
def core(apiserver):
    kubernetes.config.load_kube_config()
    with kubernetes.client.ApiClient() as client:
        yield kubernetes.client.CoreV1Api(client)


def launch(core, name):
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": f"example.test/{name}:1"}]}
    core.create_namespaced_pod("default", {"metadata": {"name": name}, "spec": spec})


def diagnose(core, name):
    """The code under test."""
    end = core.read_namespaced_pod(name, "default").status.container_statuses[0].state.terminated
    last_line = core.read_namespaced_pod_log(name, "default", tail_lines=1, _preload_content=False).data.decode()
    return f"{end.reason} after: {last_line.strip()}"


def test_a_report_that_runs_out_of_memory_after_an_hour_is_diagnosed(apiserver, core):
    apiserver.script(
        image="example.test/report:*", run_seconds=3600, exit_code=137, reason="OOMKilled", logs="starting\nloading\n"
    )
    launch(core, "report")
    apiserver.wait_for("pods", "report", "Ready")

    apiserver.advance_clock(3600)
    apiserver.wait_for("pods", "report", {"status": {"phase": "Failed"}})

    assert diagnose(core, "report") == "OOMKilled after: loading"


def test_a_function_answers_exec(apiserver, core):
    def answer(call):
        assert call.argv == ["pg_isready"]
        call.stdout.write(b"accepting connections")

    apiserver.script(name="db", on_exec=answer)
    launch(core, "db")
    apiserver.wait_for("pods", "db", "Ready")

    execute = core.connect_get_namespaced_pod_exec
    session = stream(execute, "db", "default", command=["pg_isready"], stdout=True, _preload_content=False)
    session.run_forever(timeout=30)
    session.sock.shutdown()

    assert (session.read_stdout(), session.returncode) == ("accepting connections", 0)
