"""Clients that come to a server with the credentials that a test chooses."""

import ssl
from contextlib import asynccontextmanager

import httpx

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@asynccontextmanager
async def visiting(server, token=None, certificate=None, newest_tls=ssl.TLSVersion.TLSv1_3):
    """`certificate` is the paths of a chain and of its key."""
    tls = ssl.create_default_context(cadata=server.credentials.trust_pem.decode())
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.maximum_version = newest_tls
    if certificate:
        tls.load_cert_chain(*certificate)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with httpx.AsyncClient(base_url=server.url, verify=tls, headers=headers, timeout=30, trust_env=False) as http:
        yield http


async def who(server, token=None, **options):
    """The user as the server sees them, or None if it answers 401."""
    async with visiting(server, token, **options) as http:
        response = await http.post(WHO, json={})
    assert response.status_code in (201, 401), response.text
    return response.json()["status"]["userInfo"] if response.is_success else None
