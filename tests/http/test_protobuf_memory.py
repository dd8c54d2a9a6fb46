from apiserver.codec import protobuf
from apiserver.endpoints.protobuf_records import Memory
from tests.support.objects import CONFIGMAPS, configmap, version

PROTOBUF = {"Accept": "application/vnd.kubernetes.protobuf"}


def test_the_oldest_values_make_room():
    memory = Memory(limit=35_000)
    for key in "abcad":
        memory.keep(key, None, bytes(10_000))
    assert list(memory.entries) == ["c", "a", "d"]
    memory.keep("huge", None, bytes(40_000))
    assert (memory.size, len(memory.entries)) == (0, 0)


async def test_a_record_is_encoded_once_for_all_lists_and_watchers(api, monkeypatch):
    encoded, encode_bare = [], protobuf.encode_bare
    monkeypatch.setattr(
        protobuf, "encode_bare", lambda obj, of: encoded.append(obj.get("data")) or encode_bare(obj, of)
    )
    start = version(await api.post(CONFIGMAPS, configmap("a", key="first")))
    for _ in range(3):
        await api.get(CONFIGMAPS, headers=PROTOBUF)
    watchers = [await api.watch(CONFIGMAPS, headers=PROTOBUF, resourceVersion=start) for _ in range(3)]
    await api.patch(CONFIGMAPS + "/a", {"data": {"key": "second"}})
    for events in watchers:
        chunks = events.response.aiter_bytes()
        assert b"second" in await anext(chunks)
        await chunks.aclose()
    assert list(filter(None, encoded)) == [{"key": "first"}, {"key": "second"}]
