"""Four troubles that a real cluster brings only by chance, each met by the official Python client."""

import kubernetes
import pytest
from kubernetes.client.exceptions import ApiException


@pytest.fixture
def core(apiserver):
    kubernetes.config.load_kube_config()
    with kubernetes.client.ApiClient() as client:
        yield kubernetes.client.CoreV1Api(client)


def create(core, **metadata):
    return core.create_namespaced_config_map("default", {"metadata": metadata})


def names(core, **options):
    return [each.metadata.name for each in core.list_namespaced_config_map("default", **options).items]


def test_a_watch_recovers_from_410_by_listing_again(apiserver, core):
    def next_event(since):
        events = kubernetes.watch.Watch().stream(core.list_namespaced_config_map, "default", resource_version=since)
        try:
            return next(events)["object"].metadata.name
        finally:
            events.close()

    seen = create(core, name="a").metadata.resource_version
    apiserver.faults.expire_history("configmaps")
    with pytest.raises(ApiException) as refusal:
        next_event(seen)
    assert refusal.value.status == 410

    seen = core.list_namespaced_config_map("default").metadata.resource_version
    create(core, name="b")
    assert next_event(seen) == "b"


def test_the_client_backs_off_on_429(apiserver, core):
    with apiserver.faults.throttle(retry_after=1, verb="list", count=1):
        assert names(core) == []
    assert [request.status for request in apiserver.requests] == [429, 200]


def test_retrying_a_write_that_timed_out_makes_a_duplicate(apiserver, core):
    with apiserver.faults.timeout_after_commit(verb="create"), pytest.raises(ApiException) as refusal:
        create(core, generateName="order-")
    assert refusal.value.status == 504
    create(core, generateName="order-")
    assert len(names(core)) == 2


def test_a_lagging_cache_gives_a_stale_read(apiserver, core):
    with apiserver.faults.lag("configmaps"):
        create(core, name="fresh")
        assert names(core, resource_version="0") == []
        assert names(core) == ["fresh"]
