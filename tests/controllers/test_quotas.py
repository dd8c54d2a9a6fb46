"""The quota controller. The expected values are a real cluster's."""

import pytest

from apiserver.testing import ApiError
from tests.support.workloads import bare_pod, core

pytestmark = pytest.mark.apiserver(controllers="resource-quota")


def counted(server, hard, **spec):
    server.apply(core("ResourceQuota", "q", spec={"hard": hard, **spec}))
    return server.wait_for("quota", "q", lambda quota: quota["status"]["used"])["status"]["used"]


def test_a_quota_of_one_pod_admits_one_until_it_has_finished(apiserver):
    assert counted(apiserver, {"pods": "1"}) == {"pods": "0"}
    apiserver.apply(bare_pod("a"))
    with pytest.raises(ApiError, match="exceeded quota"):
        apiserver.apply(bare_pod("b"))
    apiserver.patch("pods", "a", {"status": {"phase": "Succeeded"}})
    apiserver.wait_for("quota", "q", {"status": {"used": {"pods": "0"}}})
    apiserver.apply(bare_pod("b"))


def test_what_exists_is_counted_and_what_is_deleted_is_given_back(apiserver):
    limited = [{"name": "app", "image": "app", "resources": {"limits": {"cpu": "250m", "memory": "100Mi"}}}]
    apiserver.apply([bare_pod("a", containers=limited), core("Secret", "a")])
    hard = {"cpu": "1", "limits.memory": "1Gi", "count/secrets": "2", "count/things.example.test": "1"}
    assert counted(apiserver, hard) == {"cpu": "250m", "limits.memory": "100Mi", "count/secrets": "1"}
    apiserver.delete("secrets", "a")
    apiserver.wait_for("quota", "q", {"status": {"used": {"count/secrets": "0"}}})


def test_a_pod_that_leaves_a_scope_is_given_back(apiserver):
    apiserver.apply(bare_pod("a"))
    assert counted(apiserver, {"pods": "5"}, scopes=["NotTerminating"]) == {"pods": "1"}
    apiserver.patch("pods", "a", {"spec": {"activeDeadlineSeconds": 60}})
    apiserver.wait_for("quota", "q", {"status": {"used": {"pods": "0"}}})
