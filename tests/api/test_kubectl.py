from tests.support.objects import PODS


async def test_run_creates_a_pod_that_a_watcher_sees(api):
    events = await api.watch(PODS)
    await api.kubectl("run", "web", "--image=example.test/app")
    assert await events.take(1) == [("ADDED", "web")]
    assert "Pending" in await api.kubectl("get", "pods")
