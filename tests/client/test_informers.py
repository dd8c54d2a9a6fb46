"""The seam that controllers stand on."""

from apiserver.client.indexes import by_label, selected
from apiserver.meta.selectors import parse_labels
from tests.support.serving import served


def configmap(name, **labels):
    return {"metadata": {"namespace": "default", "name": name, "labels": labels}}


def name_of(obj):
    return obj and obj["metadata"]["name"]


async def test_a_handler_hears_of_what_exists_and_then_of_each_change_after_the_index_has_it():
    async with served() as api:
        client, informers = api.server.context.client, api.server.context.informers
        await client.create("configmaps", configmap("a", app="x"))
        informer = informers.informer("configmaps")
        index = informer.index(by_label)
        heard = []
        unsubscribe = informer.subscribe(
            lambda old, new: heard.append((name_of(old), name_of(new), len(index.keys("default app=x"))))
        )
        await client.create("configmaps", configmap("b", app="x"))
        await client.patch("configmaps", "a", "default", {"metadata": {"labels": {"app": "y"}}})
        await client.delete("configmaps", "b", "default")
        await informers.sync()
        assert heard[-4:] == [(None, "a", 1), (None, "b", 2), ("a", "a", 1), ("b", None, 0)]
        unsubscribe()
        await client.delete("configmaps", "a", "default")
        await informers.sync()
        assert heard[-1] == ("b", None, 0) and informer.objects("default") == []


async def test_an_informer_is_current_while_the_cacher_is_paused():
    async with served() as api:
        client, informers = api.server.context.client, api.server.context.informers
        await client.create("configmaps", configmap("a", app="x", tier="1"))
        api.registry.find_cacher("configmaps").pause()
        informer = informers.informer("configmaps")
        informer.index(by_label)
        await client.create("configmaps", configmap("b", app="x", tier="2"))
        await informers.sync()
        for selector, names in {"app=x": "ab", "app=x,tier!=1": "b", "tier in (1,3)": "a", "!app": ""}.items():
            assert "".join(map(name_of, selected(informer, "default", parse_labels(selector)))) == names


async def test_after_a_loss_of_history_a_handler_hears_what_differs():
    async with served() as api:
        client, informers = api.server.context.client, api.server.context.informers
        for name in "abc":
            await client.create("configmaps", configmap(name))
        informer = informers.informer("configmaps")
        heard = []
        informer.subscribe(lambda old, new: heard.append((name_of(old), name_of(new))))
        await informers.sync()
        heard.clear()
        informer.stop()
        await client.delete("configmaps", "a", "default")
        await client.delete("configmaps", "b", "default")
        await client.create("configmaps", configmap("b"))
        informer.history_lost()
        await informers.sync()
        assert heard == [("b", None), (None, "b"), ("a", None)]
