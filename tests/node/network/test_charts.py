"""Charts that were written for a real cluster, installed without an edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from apiserver.testing import ApiServer
from tests.node.support import status_of
from tests.support.programs import program
from tests.support.unprivileged import without_root
from tests.support.workloads import kubectl, run

CHECKOUT = Path(__file__).parents[3]
PAGE = "Welcome to the page of this test!"


def test_helms_own_chart_fetches_its_page_and_fails_with_a_mistyped_tag(bubblewrap, tmp_path, monkeypatch):
    def helm(*arguments):
        return run(server, "helm", *arguments, cwd=tmp_path)

    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(program('wget')).parent}")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text(PAGE)
    web = {
        "entrypoint": ["python", "-m", "http.server", "-d", "/site", "80"],
        "files": {"/site": str(tmp_path / "site")},
    }
    with ApiServer(full_cluster=True, images={"nginx:1.*": web, "busybox": {}}) as server:
        helm("create", "web")
        helm("install", "web", "./web", "--wait", "--timeout=80s")
        assert f"saved [{len(PAGE)}/{len(PAGE)}]" in helm("test", "web", "--logs")
        assert '"GET / HTTP/1.1" 200' in kubectl(server, "logs", "deployment/web")

        with pytest.raises(AssertionError, match="UPGRADE FAILED"):
            helm("upgrade", "web", "./web", "--set=image.tag=l.16.0", "--wait", "--timeout=2s")
        server.settle(timeout=60)
        (mistyped,) = server.list("pods", fields="status.phase=Pending")
        assert status_of(mistyped, "web")["state"]["waiting"]["reason"] in ("ErrImagePull", "ImagePullBackOff")

        # The chart's test passes only because a pod answers.
        helm("upgrade", "web", "./web", "--set=replicaCount=0")
        server.wait_for("pods", labels="pod-template-hash", deleted=True, timeout=60)
        with pytest.raises(AssertionError, match="web-test-connection"):
            helm("test", "web")
        assert "Connection refused" in kubectl(server, "logs", "web-test-connection")


def test_the_two_tier_example_needs_no_root(tmp_path):
    home = tmp_path / "home"
    shutil.copytree(CHECKOUT / "examples/two-tier", home)
    home.chmod(0o777)
    programs = [Path(program(name)) for name in ("helm", "bwrap", "redis-server")]
    # A program of conda's finds its libraries beside its folder.
    needs = [home, CHECKOUT, sys.prefix, sys.base_prefix, *(each.parent.parent for each in programs)]
    path = os.pathsep.join([*(str(each.parent) for each in programs), os.defpath])
    script = 'test "$(id -u)" != 0 && exec "$0" -m pytest -q -p no:cacheprovider'
    command = without_root(["sh", "-c", script, sys.executable], needs)
    environment = {"PATH": path, "HOME": str(home)}
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=170)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0
