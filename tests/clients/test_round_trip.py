"""Every served type of k8s.io/api 0.37, filled with generated values, through client-go 0.37 and back.

Generated objects are not valid, so they cannot be stored. They come back from a handler that has only the server's
decoding, normal form and encoding. The whole server is sent them too, as a dry run.
"""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from apiserver.catalog.normalise import normalise
from apiserver.codec import json, protobuf
from tests.clients.support import HERE, go_test
from tests.support.serving import served

PROTOBUF = "application/vnd.kubernetes.protobuf"
# Their types are not in k8s.io/api.
ELSEWHERE = ("apiextensions.k8s.io", "apiregistration.k8s.io")


async def served_kinds(api):
    """With the kinds of their lists and of their subresources."""
    groups = [group for group in (await api.get("/apis"))["groups"] if group["name"] not in ELSEWHERE]
    kinds = {}
    for version in ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]:
        base = "/api/v1" if version == "v1" else f"/apis/{version}"
        for resource in (await api.get(base))["resources"]:
            kind = resource["kind"]
            own_version = f"{resource['group']}/{resource['version']}" if "group" in resource else version
            if "/" not in resource["name"] and "create" in resource["verbs"]:
                namespace = "/namespaces/default" if resource["namespaced"] else ""
                kinds[own_version, kind] = f"{base}{namespace}/{resource['name']}"
            # The options of exec and its like travel in the query, and never as a body.
            if not kind.endswith("Options"):
                kinds.setdefault((own_version, kind), "")
            if "list" in resource["verbs"]:
                kinds[own_version, f"{kind}List"] = ""
    return [{"apiVersion": version, "kind": kind, "path": path} for (version, kind), path in kinds.items()]


@asynccontextmanager
async def codec_server(types):
    async def echo(request):
        body = await request.content.read()
        if request.content_type == PROTOBUF:
            schema = types.of_kind(*protobuf.type_of(body))
            sent = protobuf.decode(body, schema)
        else:
            sent = json.decode(body)
            schema = types.of_kind(sent["apiVersion"], sent["kind"])
        obj = normalise(schema, sent)
        wanted = request.headers["Accept"]
        answer = protobuf.encode(obj, schema) if wanted == PROTOBUF else json.encode(obj)
        return web.Response(body=answer, content_type=wanted)

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@pytest.mark.timeout(1200)
async def test_every_served_kind_survives_client_go(tmp_path):
    async with (
        served(kubernetes_version="1.37", runtime_config={"api/all": True}) as api,
        codec_server(api.server.release.types) as codec_url,
    ):
        kinds = await served_kinds(api)
        (tmp_path / "kinds").write_bytes(json.encode(kinds))
        output = await asyncio.to_thread(
            go_test,
            HERE / "round-trip",
            KINDS=tmp_path / "kinds",
            SAMPLES=os.environ.get("ROUND_TRIP_SAMPLES", "3"),
            CODEC_URL=codec_url,
            SERVER_URL=api.server.url,
        )
    assert {"Pod", "DeploymentList", "Scale", "Eviction"} <= {each["kind"] for each in kinds}
    assert output.count("--- PASS: TestEveryKindComesBackAsItWasSent/") == len(kinds)
