"""Webhooks on loopback, each a function from a review's request to its response."""

import base64
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.certificates import write_certificates


class Webhooks:
    def __init__(self, bundle):
        self.bundle, self.url, self.calls, self._answers = bundle, "", [], {}
        self.keeps_connections = True

    def add(self, name, answer):
        """Returns its clientConfig."""
        self._answers[name] = answer
        return {"url": f"{self.url}/{name}", "caBundle": self.bundle}

    async def handle(self, request):
        review, name = await request.json(), request.match_info["name"]
        asked = review.pop("request")
        self.calls.append((name, asked))
        answer = web.json_response({**review, "response": {"uid": asked["uid"], **await self._answers[name](asked)}})
        if not self.keeps_connections:
            answer.force_close()
        return answer


@asynccontextmanager
async def serving_webhooks(folder, files=None):
    """`files` are the paths of the caBundle, the certificate and its key, if not the usual ones."""
    authority, certificate, key = files or write_certificates(folder / "webhooks")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hooks = Webhooks(base64.b64encode(authority.read_bytes()).decode())
    hooks.tls = tls
    application = web.Application()
    application.router.add_post("/{name}", hooks.handle)
    runner = web.AppRunner(application, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    hooks.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield hooks
    finally:
        # A polite close would wait for the caller's half of TLS, beyond the end of the test's loop.
        for connection in runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await runner.cleanup()
