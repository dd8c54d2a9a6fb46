"""What a start loads. Each of these libraries would add a twentieth to it, or much more."""

import json
import os
import subprocess
import sys

import pytest

ONLY_WHEN_NEEDED = [
    "apiserver.cel.programs",
    "apiserver.node.kubelet",
    "apiserver.scheduler",
    "dns",
    "google.protobuf",
    "grpc",
    "jwt",
    "prometheus_client",
    "re2",
    "sqlite3",
    "yaml",
]
SERVE = """
import json, os, sys
from apiserver.cli import main, startup

def report():
    print(json.dumps({"modules": list(sys.modules), "authorities": os.environ.get("SSL_CERT_FILE")}))
    raise KeyboardInterrupt

startup.finish = report
main(["serve", "--port=0"])
"""
FIXTURE = """
import json, sys
from apiserver.testing import ApiServer

with ApiServer() as server:
    server.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})
print(json.dumps({"modules": list(sys.modules)}))
"""


def report_of(program, environment=None):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("program", [SERVE, FIXTURE], ids=["serve", "fixture"])
def test_a_plain_start_loads_no_heavy_library(program):
    loaded = report_of(program)["modules"]
    assert "apiserver.server" in loaded
    assert [name for name in ONLY_WHEN_NEEDED if name in loaded] == []


def test_simulated_nodes_load_nothing_of_the_process_runtime():
    loaded = report_of(FIXTURE.replace("ApiServer()", "ApiServer(full_cluster=True)"))["modules"]
    assert "apiserver.node.kubelet" in loaded
    assert [name for name in loaded if name == "dns" or name.startswith("apiserver.node.runtimes.process")] == []


@pytest.mark.parametrize("authorities", [None, "/etc/company/authorities.pem"])
def test_the_users_authorities_are_still_named_after_the_start(authorities):
    environment = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    if authorities:
        environment["SSL_CERT_FILE"] = authorities
    assert report_of(SERVE, environment)["authorities"] == authorities
