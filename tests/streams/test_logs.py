import base64

import pytest

from apiserver.client.kubelet import LogOptions
from apiserver.machines.container_log import LARGEST_LOG, ContainerLog
from tests.support.objects import pod
from tests.support.workloads import kubectl

PODS = "/api/v1/namespaces/default/pods"


async def read(log, **options):
    return b"".join([chunk async for chunk in log.read(LogOptions(**options))])


async def test_options(cluster, pod_name):
    log = cluster.programs.log
    log.write(b"one\n", 60.5)
    log.write(b"two\n", 120.25)
    log.write(b"three\n", cluster.server.context.clock.now())
    expected = {
        "": "one\ntwo\nthree\n",
        "tailLines=2": "two\nthree\n",
        "tailLines=0": "",
        "tailLines=9&limitBytes=6": "one\ntw",
        "sinceSeconds=3600": "three\n",
        "sinceSeconds=9000000000000000000": "one\ntwo\nthree\n",
        "sinceTime=1970-01-01T00:02:00.9Z": "two\nthree\n",
        "timestamps=true&limitBytes=35&follow=true": "1970-01-01T00:01:00.500000000Z one\n",
    }
    assert {query: (await cluster.http.get(f"{PODS}/{pod_name}/log?{query}")).text for query in expected} == expected
    assert (await cluster.http.get(f"{PODS}/{pod_name}/log?previous=true")).status_code == 400


async def test_a_followed_log_ends_with_the_container(cluster, pod_name):
    log = cluster.programs.log
    log.write(b"early\n", 1)
    following = await cluster.start_kubectl("logs", "-f", pod_name)
    assert await following.stdout.readline() == b"early\n"
    log.write(b"late", 2)
    log.close()
    assert await following.communicate() == (b"late", b"")


async def test_over_a_websocket(cluster, websocket, pod_name):
    cluster.programs.log.write(b"one\n", 1)
    async with websocket(f"{pod_name}/log", "binary.k8s.io") as socket:
        assert [message.data async for message in socket] == [b"", b"one\n"]
    async with websocket(f"{pod_name}/log", "base64.binary.k8s.io") as socket:
        assert [base64.b64decode(message.data) async for message in socket] == [b"", b"one\n"]


async def test_refusals(cluster):
    expected = {
        "tailLines=-1": 422,
        "limitBytes=0": 422,
        "sinceSeconds=0": 422,
        "sinceSeconds=1&sinceTime=2020-01-01T00:00:00Z": 422,
        "sinceTime=yesterday": 400,
        "tailLines=many": 400,
        "stream=Stderr": 422,
        "container=other": 400,
    }
    assert {query: (await cluster.http.get(f"{PODS}/near/log?{query}")).status_code for query in expected} == expected


def test_a_pod_without_a_node_has_the_log_that_a_test_states(apiserver):
    annotated = pod("annotated")
    annotated["metadata"]["annotations"] = {"apiserver.test/logs": "one\ntwo"}
    apiserver.apply([annotated, pod("plain")])
    assert kubectl(apiserver, "logs", "annotated", "--tail=1", "-f") == "two"
    assert kubectl(apiserver, "logs", "plain") == ""
    apiserver.set_logs("annotated", "hello world\n")
    assert kubectl(apiserver, "logs", "annotated", "--timestamps").partition(" ")[2] == "hello world\n"


async def test_lines_of_two_streams_do_not_mix():
    log = ContainerLog()
    log.write(b"out", 1)
    log.write(b"error\n", 1, "stderr")
    log.write(b"put\n", 1)
    assert await read(log) == b"error\noutput\n"


@pytest.mark.parametrize("block", [b"x" * 100_000, b"a line\n" * 1000], ids=["no line break", "short lines"])
async def test_only_the_newest_output_is_kept(block):
    log = ContainerLog()
    for _ in range(200):
        log.write(block, 1)
    log.write(b"the end", 2)
    log.close()
    kept = await read(log)
    assert len(kept) <= LARGEST_LOG
    assert len(kept) < 200 * len(block)
    assert kept.endswith(block + b"the end")


async def test_a_flood_of_lines_leaves_the_newest():
    log = ContainerLog()
    log.write(b"".join(b"%06d\n" % number for number in range(500_000)), 0)
    kept = [int(line) for line in (await read(log)).split()]
    assert kept == list(range(kept[0], 500_000))
    assert 0.98 * LARGEST_LOG < len(kept) * (7 + 64) <= LARGEST_LOG


async def test_lines_that_were_written_together_are_read_one_by_one():
    log = ContainerLog()
    lines = [b"a\n", b"\n", b"c\n", b"\n", b"e\n", b"f"]
    log.write(b"".join(lines[:3]), 0)
    log.write(b"".join(lines[3:]), 0)
    log.close()
    for count in range(1, 8):
        stamped = b"".join(b"1970-01-01T00:00:00.000000000Z " + line for line in lines[-count:])
        assert await read(log, tail_lines=count, timestamps=True) == stamped


async def test_a_reader_that_falls_behind_goes_on_with_the_oldest_line_that_is_left():
    log = ContainerLog()
    log.write(b"old\n" * 100_000, 0)
    reader = log.read(LogOptions(follow=True))
    await anext(reader)
    log.write(b"new\n" * 200_000, 0)
    log.close()
    assert b"".join([chunk async for chunk in reader]) == await read(log)


async def test_a_long_line_has_one_timestamp():
    log = ContainerLog()
    log.write(b"x" * 50_000 + b"\n", 0)
    assert await read(log, timestamps=True) == b"1970-01-01T00:00:00.000000000Z " + b"x" * 50_000 + b"\n"
