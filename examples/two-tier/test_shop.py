"""An ordinary chart, with a real redis and a migration hook. It needs helm, redis-server and bubblewrap on PATH."""

import json
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest

CHART = Path(__file__).with_name("chart")
pytestmark = pytest.mark.apiserver(full_cluster=True, controllers="all", images="images.yaml")


def helm(*arguments):
    subprocess.run(["helm", *arguments, "--wait", "--timeout=2m"], check=True)


def visit(apiserver):
    with apiserver.port_forward("services/shop", 80) as port, urlopen(f"http://127.0.0.1:{port}/") as answer:
        return json.load(answer)


def test_the_shop_is_installed_upgraded_and_rolled_back(apiserver):
    helm("install", "shop", CHART)
    assert visit(apiserver) == {"greeting": "Hello", "schema": "1", "visits": 1}

    helm("upgrade", "shop", CHART, "--set=image.tag=1.1,greeting=Welcome,schema=2")
    assert visit(apiserver) == {"greeting": "Welcome", "schema": "2", "visits": 2}

    helm("rollback", "shop", "1")
    assert visit(apiserver) == {"greeting": "Hello", "schema": "1", "visits": 3}

    # The count is on redis' volume.
    old = apiserver.get("pods", "shop-redis-0")["metadata"]["uid"]
    apiserver.delete("pods", "shop-redis-0")
    apiserver.wait_for("pods", "shop-redis-0", lambda pod: pod["metadata"]["uid"] != old, timeout=60)
    apiserver.wait_for("pods", "shop-redis-0", "Ready", timeout=60)
    apiserver.settle(timeout=60)
    assert visit(apiserver)["visits"] == 4
