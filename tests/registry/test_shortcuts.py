"""What makes writes cheap must not change their results."""

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.resources import builtin_resources
from apiserver.config import Config
from apiserver.meta.memo import remembered
from apiserver.registry import partial_decoding
from apiserver.server import running
from tests.support.api import causes
from tests.support.objects import PODS, pod

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def test_the_decoder_that_skips_managers_knows_every_other_field():
    metadata = schema_named("meta.v1.ObjectMeta").fields.keys() - {"managedFields", "resourceVersion"}
    assert partial_decoding._Metadata.__annotations__.keys() == metadata
    for resource in builtin_resources():
        if "status" in resource.subresources:
            assert resource.schema.fields.keys() == partial_decoding._SpecAndStatus.__annotations__.keys()


def test_a_value_is_remembered_by_its_json():
    asked = []
    look_up = remembered(lambda value: asked.append(value) or repr(value))
    assert [look_up(value) for value in ([1], [True], [1], [1.0])] == ["[1]", "[True]", "[1]", "[1.0]"]
    assert len(asked) == 3


async def test_the_claim_of_an_ephemeral_volume_is_checked_with_the_pods_name(api):
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]
    await api.post(PODS, pod("short", volumes=volumes))
    refusal = await api.post(PODS, pod("x" * 250, volumes=volumes), expect=422)
    assert causes(refusal) == {"spec.volumes[0].name": "Invalid"}


async def test_pods_of_one_template_have_managers_of_their_own(api):
    template = {**pod("", labels={"app": "web"}), "metadata": {"generateName": "web-", "labels": {"app": "web"}}}
    first = await api.post(PODS, template, fieldManager="maker")
    await api.patch(f"{PODS}/{first['metadata']['name']}", {"metadata": {"labels": {"app": "other"}}})
    second = await api.post(PODS, template, fieldManager="other-maker")
    (entry,) = second["metadata"]["managedFields"]
    assert entry["manager"] == "other-maker"
    assert entry["fieldsV1"] == first["metadata"]["managedFields"][0]["fieldsV1"]


async def test_an_update_of_labels_alone_still_has_its_labels_checked(api):
    await api.post(PODS, pod("one"))
    refusal = await api.patch(f"{PODS}/one", {"metadata": {"labels": {"a": "-"}}}, expect=422)
    assert causes(refusal) == {"metadata.labels": "Invalid"}


async def test_a_write_right_after_the_servers_own_is_worked_out_once():
    async with running(Config()) as server:
        client = server.context.client
        await client.create("configmaps", {"metadata": {"name": "a", "namespace": "default"}})
        await client.recent("configmaps", "a", "default")
        seen = []

        def count(obj):
            seen.append(obj.get("data"))
            obj["data"] = {"count": str(len(seen))}

        for _ in range(3):
            await client.change("configmaps", "a", "default", count)
    assert seen == [None, {"count": "1"}, {"count": "2"}]
