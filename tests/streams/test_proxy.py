import pytest
from aiohttp import web

from tests.support.kubelets import BLOCK

NAMESPACE = "/api/v1/namespaces/default"
PROXY = f"{NAMESPACE}/pods/near:8080/proxy"


async def site(request):
    if request.path == "/page":
        return web.Response(text='<a href="/x">href="/y"</a><img src="//z/i"><a href=r>', content_type="text/html")
    if request.path == "/moved":
        return web.Response(status=302, headers={"Location": "/page"})
    if request.path == "/socket":
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str("hello")
        await socket.send_str(await socket.receive_str())
        await socket.close()
        return socket
    seen = {
        "request": f"{request.method} {request.raw_path}",
        "headers": dict(request.headers),
        "length": len(await request.content.read()),
    }
    return web.json_response(seen, status=404 if request.path == "/missing" else 200)


@pytest.fixture(autouse=True)
async def web_server(cluster):
    runner = web.ServerRunner(web.Server(site))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    cluster.programs.ports[8080] = runner.addresses[0][1]
    yield
    await runner.cleanup()


async def test_a_request_arrives_as_it_was_sent_but_for_who_sent_it(cluster):
    headers = {"X-Mine": "1", "Impersonate-User": "ann", "Impersonate-Group": "system:masters"}
    seen = (await cluster.http.put(f"{PROXY}/a%2Fb/?q=%20&q=2", content=BLOCK * 80, headers=headers)).json()
    assert (seen["request"], seen["length"]) == ("PUT /a%2Fb/?q=%20&q=2", len(BLOCK) * 80)
    assert seen["headers"]["X-Mine"] == "1"
    assert not {"Authorization", "Impersonate-User", "Impersonate-Group"} & set(seen["headers"])
    assert (await cluster.http.get(f"{PROXY}/missing")).json()["request"] == "GET /missing"
    assert (await cluster.http.head(f"{PROXY}/missing")).status_code == 404


async def test_links_and_redirects_stay_below_the_proxy(cluster):
    assert (await cluster.http.get(f"{PROXY}?a=b")).headers["Location"] == f"{PROXY}/?a=b"
    assert (await cluster.http.get(f"{PROXY}/moved")).headers["Location"] == f"{PROXY}/page"
    assert (
        await cluster.http.get(f"{PROXY}/page")
    ).text == f'<a href="{PROXY}/x">href="/y"</a><img src="//z/i"><a href=r>'


async def test_an_upgrade_is_passed_on(websocket):
    async with websocket("near:8080/proxy/socket") as socket:
        await socket.send_str("again")
        assert [message.data async for message in socket] == ["hello", "again"]


async def test_refusals(cluster):
    expected = {"near:81": 503, "near": 503, "ftp:near:8080": 400, "near:http": 400, "none:80": 404, "far": 400}
    found = {name: (await cluster.http.get(f"{NAMESPACE}/pods/{name}/proxy/")).status_code for name in expected}
    assert found == expected


async def test_a_service_leads_only_to_a_pod_that_has_the_address(cluster):
    near = await cluster.client.get("pods", "near", "default")
    await cluster.client.update_status("pods", near, {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]})
    target = {"targetRef": {"kind": "Pod", "name": "near", "namespace": "default"}}
    addresses = {"web": {"ip": "192.0.2.1", **target}, "stale": {"ip": "192.0.2.2", **target}}
    for name, address in addresses.items():
        metadata = {"name": name, "namespace": "default"}
        await cluster.client.create("services", {"metadata": metadata, "spec": {"ports": [{"name": "w", "port": 80}]}})
        subset = {"addresses": [address], "ports": [{"name": "w", "port": 8080}]}
        await cluster.client.create("endpoints", {"metadata": metadata, "subsets": [subset]})
    expected = {"web:w": 200, "http:web:80": 200, "web": 503, "web:81": 503, "stale:w": 503, "none:w": 404}
    found = {name: (await cluster.http.get(f"{NAMESPACE}/services/{name}/proxy/")).status_code for name in expected}
    assert found == expected
