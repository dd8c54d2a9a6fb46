import json

from tests.support.objects import PODS, pod


async def test_run_creates_a_pod_that_a_watcher_sees(api):
    events = await api.watch(PODS)
    await api.kubectl("run", "web", "--image=example.test/app")
    assert await events.take(1) == [("ADDED", "web")]
    assert "Pending" in await api.kubectl("get", "pods")


async def test_a_pod_is_applied_described_changed_and_deleted(api):
    await api.kubectl("apply", "-f", "-", stdin=json.dumps(pod("web", {"tier": "front"})))
    assert "configured" in await api.kubectl("apply", "-f", "-", stdin=json.dumps(pod("web", {"tier": "back"})))
    assert "tier=back" in await api.kubectl("describe", "pod", "web")
    await api.kubectl("delete", "pod", "web")
    assert await api.kubectl("get", "pods", "-o", "name") == ""
