import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.apiserver(load=["manifests.yaml"])
GREETING = {"apiVersion": "example.test/v1", "kind": "Greeting", "metadata": {"name": "hello"}, "spec": {}}


@pytest.fixture(autouse=True)
def operator(apiserver):
    """The operator runs as its own service account, with no more rights than it will have in production."""
    environment = {**os.environ, "KUBECONFIG": str(apiserver.kubeconfig_for(service_account="greeter"))}
    command = [
        sys.executable,
        "-m",
        "kopf",
        "run",
        "--standalone",
        "-n",
        "default",
        Path(__file__).with_name("greeter.py"),
    ]
    with subprocess.Popen(command, env=environment) as process:
        yield
        process.kill()


def test_a_greeting_gets_a_config_map_and_takes_it_along(apiserver):
    apiserver.apply(GREETING)
    handled = apiserver.wait_for("greetings", "hello", {"status": {"greet": {"configMap": "hello"}}}, timeout=60)
    assert handled["metadata"]["finalizers"] == ["example.test/greeter"]
    assert apiserver.get("configmaps", "hello")["data"] == {"text": "Hello, world!"}

    apiserver.delete("greetings", "hello")
    apiserver.wait_for("greetings", "hello", deleted=True)
    assert apiserver.list("configmaps", "default") == []


def test_without_its_rule_for_config_maps_the_operator_gets_403(apiserver):
    apiserver.patch("roles", "greeter", {"rules": apiserver.get("roles", "greeter")["rules"][:1]})
    apiserver.apply(GREETING)
    apiserver.wait_for("greetings", "hello", lambda greeting: "Forbidden" in str(greeting), timeout=60)
    refused = next(request for request in apiserver.requests if request.resource == "configmaps")
    assert (refused.status, refused.user) == (403, "system:serviceaccount:default:greeter")
