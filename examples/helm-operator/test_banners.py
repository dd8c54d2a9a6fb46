"""An operator that helm installs. It runs in a pod, as its service account, and serves its webhook from there.

It needs helm and bubblewrap on PATH, and the packages kopf and kubernetes.
"""

import subprocess
from pathlib import Path

import pytest

from apiserver.testing import ApiError

CHART = Path(__file__).with_name("chart")
pytestmark = pytest.mark.apiserver(full_cluster=True, controllers="all", images="images.yaml")


def banner(name, text):
    return {"apiVersion": "example.test/v1", "kind": "Banner", "metadata": {"name": name}, "spec": {"text": text}}


def test_the_operator_publishes_good_banners_and_its_webhook_refuses_bad_ones(apiserver):
    install = ["helm", "install", "banners", CHART, "--namespace=operators", "--create-namespace"]
    subprocess.run([*install, "--wait", "--timeout=2m"], check=True)

    apiserver.apply(banner("sale", "See https://example.test/sale"))
    apiserver.wait_for("configmaps", "sale", {"data": {"banner.txt": "See https://example.test/sale"}}, timeout=60)
    with pytest.raises(ApiError, match="links must use https"):
        apiserver.apply(banner("old", "See http://example.test/sale"))

    # With the operator down, nobody can write a Banner.
    apiserver.patch("deployments", "banners", {"spec": {"replicas": 0}}, "operators")
    apiserver.wait_for("pods", labels="app=banners", namespace="operators", deleted=True, timeout=60)
    with pytest.raises(ApiError, match="failed calling webhook"):
        apiserver.apply(banner("late", "Closed"))
