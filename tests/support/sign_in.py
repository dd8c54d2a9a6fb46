"""Clients that come to a server with the credentials that a test chooses."""

import json
import ssl
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.reference import kube_apiserver

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


class Started(NamedTuple):
    """A server in a process of its own. The token "admin" signs in."""

    url: str
    trust_pem: bytes
    # Has its log, and the key that signs service accounts' tokens.
    folder: Path


@contextmanager
def started_with_flags(folder, flags, is_real):
    """kube-apiserver, or our stand-in for it in an envtest folder."""
    authority = Certificate("CN=serving", *IS_AUTHORITY)
    (folder / "certs").mkdir()
    Certificate("CN=api", LOOPBACK, issuer=authority).write(folder / "certs", "apiserver", issuers=[authority])
    ours = {
        "stand_in": [sys.executable, "-m", "apiserver.cli.envtest.kube_apiserver"],
        "etcd_url": "http://127.0.0.1:0",
    }
    with kube_apiserver(folder, *flags, **({} if is_real else ours)) as kubeconfig:
        yield Started(json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"], authority.pem, folder)


def client_tls(server, certificate=None, newest_tls=ssl.TLSVersion.TLSv1_3):
    """`certificate` is the paths of a chain and of its key."""
    trust_pem = server.trust_pem if isinstance(server, Started) else server.credentials.trust_pem
    tls = ssl.create_default_context(cadata=trust_pem.decode())
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.maximum_version = newest_tls
    # Lets a test send weak keys.
    tls.set_ciphers("DEFAULT:@SECLEVEL=0")
    if certificate:
        tls.load_cert_chain(*certificate)
    return tls


@asynccontextmanager
async def visiting(server, token=None, headers=(), **options):
    tls = client_tls(server, **options)
    headers = httpx.Headers(headers or None)
    if token:
        headers["Authorization"] = f"Bearer {token}"
    async with httpx.AsyncClient(base_url=server.url, verify=tls, headers=headers, timeout=30, trust_env=False) as http:
        yield http


async def who(server, token=None, **options):
    """The user as the server sees them, or None if it answers 401."""
    async with visiting(server, token, **options) as http:
        response = await http.post(WHO, json={})
    if response.status_code == 403 and 'User "system:anonymous"' in response.json()["message"]:
        return {"username": "system:anonymous"}
    assert response.status_code in (201, 401), response.text
    return response.json()["status"]["userInfo"] if response.is_success else None


async def name_of(server, token=None, **options):
    user = await who(server, token, **options)
    return user and user["username"]
