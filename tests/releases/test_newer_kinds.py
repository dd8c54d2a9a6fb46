"""The kinds that 1.37 adds. No real 1.37 was at hand, so these values come from upstream's sources."""

import base64
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from tests.support.api import causes
from tests.support.serving import served

BUNDLES = "/apis/certificates.k8s.io/v1/clustertrustbundles"
REQUESTS = "/apis/certificates.k8s.io/v1/namespaces/default/podcertificaterequests"
MIGRATIONS = "/apis/storagemigration.k8s.io/v1/storageversionmigrations"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "a")])


def certificate(key, start, *, is_authority=False):
    builder = x509.CertificateBuilder(NAME, NAME, key.public_key(), 1, start, start + timedelta(hours=2))
    builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


async def test_an_earlier_version_lacks_them():
    async with served(kubernetes_version="1.36") as api:
        for path in (BUNDLES, REQUESTS, MIGRATIONS):
            await api.get(path, expect=404)


async def test_a_trust_bundle_holds_authorities_under_its_signers_name():
    def bundle(name, text, **more):
        return {"metadata": {"name": name}, "spec": {"trustBundle": text, **more}}

    key = ed25519.Ed25519PrivateKey.generate()
    authority = certificate(key, datetime.now(UTC), is_authority=True)
    async with served(kubernetes_version="1.37") as api:
        for text in ("", authority * 2, certificate(key, datetime.now(UTC))):
            assert causes(await api.post(BUNDLES, bundle("a", text), expect=422)) == {"spec.trustBundle": "Invalid"}
        misnamed = await api.post(BUNDLES, bundle("a", authority, signerName="a.test/b"), expect=422)
        assert causes(misnamed) == {"metadata.name": "Invalid"}
        await api.post(BUNDLES, bundle("a", authority))
        await api.post(BUNDLES, bundle("a.test:b:v1", authority, signerName="a.test/b"))
        chosen = await api.get(BUNDLES, fieldSelector="spec.signerName=a.test/b")
        assert [each["metadata"]["name"] for each in chosen["items"]] == ["a.test:b:v1"]


async def test_a_pod_certificate_is_issued_once_and_to_the_key_that_asked():
    key = ed25519.Ed25519PrivateKey.generate()
    stub = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, None).public_bytes(Encoding.DER)
    spec = {f"{kind}{field}": "a" for kind in ("pod", "serviceAccount", "node") for field in ("Name", "UID")}
    spec |= {"signerName": "a.test/b", "stubPKCS10Request": base64.b64encode(stub).decode()}
    now = datetime.now(UTC).replace(microsecond=0)

    def issued(key, start):
        condition = {"type": "Issued", "status": "True", "reason": "A", "message": "", "lastTransitionTime": stamp(now)}
        hours = {"notBefore": 0, "beginRefreshAt": 1, "notAfter": 2}
        times = {name: stamp(start + timedelta(hours=count)) for name, count in hours.items()}
        return {"status": {"conditions": [condition], "certificateChain": certificate(key, start), **times}}

    async with served(kubernetes_version="1.37") as api:
        junk = {"metadata": {"name": "a"}, "spec": spec | {"stubPKCS10Request": "AAAA"}}
        assert causes(await api.post(REQUESTS, junk, expect=422)) == {"spec.stubPKCS10Request": "Invalid"}
        await api.post(REQUESTS, {"metadata": {"name": "a"}, "spec": spec})
        status = f"{REQUESTS}/a/status"
        to_another = await api.patch(status, issued(ed25519.Ed25519PrivateKey.generate(), now), expect=422)
        assert causes(to_another) == {"status.certificateChain": "Invalid"}
        too_old = await api.patch(status, issued(key, now - timedelta(hours=1)), expect=422)
        assert causes(too_old) == {"status.notBefore": "Invalid"}
        await api.patch(status, issued(key, now))
        await api.patch(status, issued(key, now + timedelta(seconds=1)), expect=422)


async def test_a_migration_rewrites_custom_resources_so_that_their_old_version_can_go():
    def versions(stored, *others):
        common = {"served": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        return [{"name": name, "storage": name == stored, **common} for name in (stored, *others)]

    async def migrate(api, name, plural):
        await api.post(
            MIGRATIONS, {"metadata": {"name": name}, "spec": {"resource": {"group": "a.test", "resource": plural}}}
        )
        assert await api.server.supervisor.until_idle(60)
        conditions = (await api.get(f"{MIGRATIONS}/{name}"))["status"]["conditions"]
        return [each["type"] for each in conditions if each["status"] == "True"]

    spec = {"group": "a.test", "scope": "Cluster", "names": {"plural": "bs", "kind": "B"}, "versions": versions("v1")}
    async with served(kubernetes_version="1.37", controllers=("default",)) as api:
        await api.post(DEFINITIONS, {"metadata": {"name": "bs.a.test"}, "spec": spec})
        assert await api.server.supervisor.until_idle(60)
        await api.post("/apis/a.test/v1/bs", {"apiVersion": "a.test/v1", "kind": "B", "metadata": {"name": "b"}})
        await api.patch(f"{DEFINITIONS}/bs.a.test", {"spec": {"versions": versions("v2", "v1")}})
        await api.patch(f"{DEFINITIONS}/bs.a.test", {"spec": {"versions": versions("v2")}}, expect=422)
        assert await migrate(api, "a", "bs") == ["Succeeded"]
        entry, _ = await api.registry.store.get(api.registry.find_for_server("bs.a.test").key("", "b"))
        assert json.loads(entry.value)["apiVersion"] == "a.test/v2"
        await api.patch(f"{DEFINITIONS}/bs.a.test", {"spec": {"versions": versions("v2")}})
        assert await migrate(api, "b", "absent") == ["Failed"]


async def test_a_claim_says_whether_a_pod_needs_it():
    async def unused(api):
        assert await api.server.supervisor.until_idle(60)
        (condition,) = (await api.get(f"{core}/persistentvolumeclaims/a"))["status"]["conditions"]
        return condition["type"], condition["status"]

    core = "/api/v1/namespaces/default"
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    pod = {
        "containers": [{"name": "a", "image": "a"}],
        "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}],
    }
    async with served(kubernetes_version="1.37", controllers=("default",)) as api:
        await api.post(f"{core}/persistentvolumeclaims", {"metadata": {"name": "a"}, "spec": claim})
        assert await unused(api) == ("Unused", "True")
        await api.post(f"{core}/pods", {"metadata": {"name": "a"}, "spec": pod})
        assert await unused(api) == ("Unused", "False")
        await api.patch(f"{core}/pods/a/status", {"status": {"phase": "Succeeded"}})
        assert await unused(api) == ("Unused", "True")
