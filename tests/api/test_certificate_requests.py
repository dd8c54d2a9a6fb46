import base64
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from tests.support.api import TABLE, causes

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
OWN = REQUESTS + "/{ns}"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
APPROVED, DENIED = ({"type": kind, "status": "True"} for kind in ("Approved", "Denied"))


def encoded(builder):
    return base64.b64encode(builder.sign(KEY, None).public_bytes(Encoding.PEM)).decode()


def signing_request(subject="CN=me", **spec):
    request = encoded(x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject)))
    usual = {"request": request, "signerName": "example.com/staff", "usages": ["client auth"]}
    return {"metadata": {"name": "{ns}"}, "spec": {**usual, **spec}}


def certificate(serial):
    name, start = x509.Name.from_rfc4514_string("CN=me"), datetime(2024, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder().subject_name(name).issuer_name(name).public_key(KEY.public_key())
    return encoded(builder.serial_number(serial).not_valid_before(start).not_valid_after(start.replace(year=2025)))


@pytest.fixture
async def pending(api):
    yield await api.post(REQUESTS, signing_request(username="someone-else"))
    await api.delete(OWN)


async def test_invalid_requests_are_refused(api):
    renamed = base64.b64decode(certificate(1)).replace(b"CERTIFICATE", b"CERTIFICATE REQUEST")
    for spec, field, reason in [
        ({"request": None}, "request", "Invalid"),
        ({"request": certificate(1)}, "request", "Invalid"),
        ({"request": base64.b64encode(renamed).decode()}, "request", "Invalid"),
        ({"signerName": "staff"}, "signerName", "Invalid"),
        ({"signerName": "kubernetes.io/legacy-unknown"}, "signerName", "Invalid"),
        ({"usages": []}, "usages", "Required"),
        ({"usages": ["any", "any"]}, "usages[1]", "Duplicate"),
        ({"expirationSeconds": 599}, "expirationSeconds", "Invalid"),
    ]:
        assert causes(await api.post(REQUESTS, signing_request(**spec), expect=422)) == {f"spec.{field}": reason}


async def test_nobody_may_ask_to_join_the_masters(api):
    request = signing_request("O=system:masters,CN=me", signerName="kubernetes.io/kube-apiserver-client")
    await api.post(REQUESTS, request, expect=403)


async def test_the_spec_names_the_caller_and_never_changes(api, pending):
    assert pending["spec"]["username"] == "admin"
    assert (await api.patch(OWN, {"spec": {"usages": ["any"]}}))["spec"] == pending["spec"]
    listed = await api.get(REQUESTS, fieldSelector="spec.signerName=example.com/staff,metadata.name={ns}")
    assert len(listed["items"]) == 1


async def test_a_request_is_approved_and_then_signed_once(api, pending):
    async def refused(subresource, **status):
        return causes(await api.patch(f"{OWN}/{subresource}", {"status": status}, expect=422))

    assert await refused("status", conditions=[APPROVED]) == {"status.conditions": "Forbidden"}
    assert await refused("approval", conditions=[APPROVED, DENIED]) == {"status.conditions": "Invalid"}
    approved = await api.patch(OWN + "/approval", {"status": {"conditions": [APPROVED], "certificate": certificate(1)}})
    assert approved["status"].keys() == {"conditions"} and approved["status"]["conditions"][0]["lastUpdateTime"]
    assert await refused("approval", conditions=[DENIED]) == {"status.conditions": "Forbidden"}
    assert await refused("status", certificate="dGV4dA==") == {"status.certificate": "Invalid"}

    edited = {"conditions": [{**APPROVED, "reason": "Edited"}], "certificate": certificate(1)}
    signed = await api.patch(OWN + "/status", {"status": edited})
    assert signed["status"] == {**approved["status"], "certificate": certificate(1)}
    assert await refused("status", certificate=certificate(2)) == {"status.certificate": "Forbidden"}
    assert (await api.get(OWN, headers=TABLE))["rows"][0]["cells"][-1] == "Approved,Issued"


@pytest.mark.parametrize(
    ("verb", "signer", "approving", "signing"),
    [
        ("approve", "example.com/staff", 200, 403),
        ("sign", "example.com/*", 403, 200),
        ("*", "example.com/other", 403, 403),
    ],
)
async def test_approving_and_signing_need_a_right_to_the_signer(api, pending, verb, signer, approving, signing):
    group, metadata = {"apiGroups": ["certificates.k8s.io"]}, {"metadata": {"name": "{ns}"}}
    writing = {**group, "verbs": ["patch"], "resources": ["*/approval", "*/status"]}
    deciding = {**group, "verbs": [verb], "resources": ["signers"], "resourceNames": [signer]}
    await api.post(RBAC + "/clusterroles", {**metadata, "rules": [writing, deciding]})
    binding = {"roleRef": {"kind": "ClusterRole", "name": "{ns}"}, "subjects": [{"kind": "User", "name": "{ns}"}]}
    await api.post(RBAC + "/clusterrolebindings", {**metadata, **binding})
    user = {"Impersonate-User": api.ns}
    await api.patch(OWN + "/approval", {"status": {"conditions": [APPROVED]}}, headers=user, expect=approving)
    await api.patch(OWN + "/status", {"status": {"certificate": certificate(1)}}, headers=user, expect=signing)
    for resource in ("clusterrolebindings", "clusterroles"):
        await api.delete(f"{RBAC}/{resource}/{{ns}}")
