"""A built-in resource gets its collection at its first use, and no client can tell."""

import msgspec
import pytest

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta.options import DeleteOptions
from apiserver.server import running
from apiserver.storage.embedded import EmbeddedStore
from tests.support.serving import served
from tests.support.waiting import eventually

SECRETS = "/api/v1/namespaces/default/secrets"


def stored(kind, name, api_version="v1", **metadata):
    metadata = {"namespace": "default", "name": name, "uid": f"uid-of-{name}", **metadata}
    return msgspec.json.encode({"apiVersion": api_version, "kind": kind, "metadata": metadata})


async def test_a_watch_from_before_the_first_use_misses_nothing():
    async with served() as api:
        since = (await api.http.get("/api/v1/namespaces")).json()["metadata"]["resourceVersion"]
        await api.server.context.client.create("namespaces", {"metadata": {"name": "meanwhile"}})
        assert api.registry.is_dormant("secrets")
        await api.http.post(SECRETS, json={"metadata": {"name": "first"}})
        async with api.http.stream("GET", SECRETS, params={"watch": 1, "resourceVersion": since}) as watch:
            event = msgspec.json.decode(await anext(watch.aiter_lines()))
        assert (event["type"], event["object"]["metadata"]["name"]) == ("ADDED", "first")


async def test_an_informer_of_a_dormant_resource_hears_of_what_another_writer_stores():
    async with served() as api:
        heard = []
        informer = api.server.context.informers.informer("secrets")
        informer.subscribe(lambda old, new: heard.append(new["metadata"]["name"]))
        await informer.sync()
        assert api.registry.is_dormant("secrets") and informer.is_empty()
        await api.registry.store.put("secrets/default/foreign", stored("Secret", "foreign"), expected=0)
        await eventually(lambda: heard)
        assert heard == ["foreign"]
        assert len((await api.http.get(SECRETS, params={"resourceVersion": "0"})).json()["items"]) == 1


async def test_the_first_object_of_a_resource_is_orphaned_even_if_its_owner_is_deleted_at_once():
    async with served(controllers=("default",)) as api:
        client = api.server.context.client
        owner = await client.create("configmaps", {"metadata": {"namespace": "default", "name": "owner"}})
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
        assert api.registry.is_dormant("secrets")
        metadata = {"namespace": "default", "name": "owned", "ownerReferences": [reference]}
        await client.create("secrets", {"metadata": metadata})
        await client.delete("configmaps", "owner", "default", DeleteOptions(propagation="Orphan"))
        assert await api.server.supervisor.until_idle(30)
        assert await client.get("configmaps", "owner", "default") is None
        assert "ownerReferences" not in (await client.get("secrets", "owned", "default"))["metadata"]


@pytest.mark.parametrize("neighbour", ["services", "services/endpoints-old/a", "ranges/serviceips", "a.test/bs/c"])
async def test_no_resource_that_has_objects_at_the_start_is_dormant(neighbour):
    store = EmbeddedStore(Clock())
    await store.put(neighbour, b"{}", expected=0)
    await store.put("secrets/default/a", stored("Secret", "a"), expected=0)
    await store.put("services/endpoints/default/b", stored("Endpoints", "b"), expected=0)
    async with running(Config(plain_http=True), store=store) as server:
        registry = server.registry
        assert [registry.is_dormant(each) for each in ("secrets", "services/endpoints", "pods")] == [False, False, True]
        assert list(registry.find_cacher("endpoints").contents.records) == ["services/endpoints/default/b"]
    await store.close()
