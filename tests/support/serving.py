"""A server on the test's own loop, with a client."""

from contextlib import AsyncExitStack, asynccontextmanager

import httpx

from apiserver.config import Config
from apiserver.server import running
from tests.support.api import Api


@asynccontextmanager
async def served(*, clock=None, **settings):
    """Takes a Config's settings. The client's namespace is `default`, so that it need write nothing."""
    async with (
        running(Config(plain_http=True, **settings), clock=clock) as server,
        httpx.AsyncClient(base_url=server.url, timeout=30, trust_env=False) as http,
        AsyncExitStack() as stack,
    ):
        api = Api(settings.get("kubeconfig"), http, stack)
        api.ns, api.registry = "default", server.registry
        api.server = server
        yield api
    assert not server.supervisor.failures, "\n".join(map(str, server.supervisor.failures))
