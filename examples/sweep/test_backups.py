"""One test, for an operator with a bug and for the mended one. It passes for both. Then try:

pytest examples/sweep --apiserver-sweep
"""

from pathlib import Path

import kopf
import pytest
from kopf.testing import KopfRunner

BACKUP = {
    "apiVersion": "example.test/v1",
    "kind": "Backup",
    "metadata": {"name": "nightly"},
    "spec": {"database": "shop"},
}


@pytest.fixture(params=["careless", "careful"])
def operator(apiserver, request):
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_with_kubeconfig)
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # Each run of a sweep waits for the operator to try again, so a test makes that wait short.
    settings.networking.error_backoffs = [0.1] * 3
    settings.queueing.error_delays = [0.1] * 3
    handlers = Path(__file__).with_name(f"{request.param}.py")
    arguments = ["run", "--standalone", "--namespace=default", str(handlers)]
    with KopfRunner(arguments, registry=registry, settings=settings):
        yield


def test_a_backup_gets_one_job(apiserver, operator):
    apiserver.apply(BACKUP)
    backup = apiserver.wait_for("backups", "nightly", lambda backup: backup["status"]["start"], timeout=30)
    apiserver.settle()
    assert [job["metadata"]["name"] for job in apiserver.list("jobs")] == [backup["status"]["start"]["job"]]
