"""The keys and certificates of a pod's podCertificate projections. It follows upstream's pkg/kubelet/podcertificate.

The node makes a key, and asks for its certificate with a PodCertificateRequest. A signer of the user's answers that.
"""

import asyncio
import base64
import math
from collections.abc import Callable

from apiserver.apis.shared.pod.spec import projections
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.errors import ApiError
from apiserver.meta.times import epoch_seconds
from apiserver.node.runtimes.protocol import Host
from apiserver.node.sources import ACCOUNTS, CERTIFICATE_REQUESTS, ConfigError
from apiserver.node.volumes import used_volumes
from apiserver.supervisor import Supervisor

_RETRY_SECONDS = 10


class PodCertificates:
    def __init__(self, host: Host, supervisor: Supervisor, on_answer: Callable[[], None]) -> None:
        """`on_answer` is called when a request has been stored or refused."""
        self._all = [
            (volume["name"], _Certificate(part["podCertificate"], host, supervisor, on_answer))
            for volume in used_volumes(host.pod)
            for part in projections(volume)
            if "podCertificate" in part
        ]

    @property
    def timers(self) -> list[float]:
        """When `follow` has to be called."""
        return [each.due for _, each in self._all if math.isfinite(each.due)]

    def follow(self) -> None:
        """Takes in the signers' answers, and makes the requests that are due."""
        for _, each in self._all:
            each.follow()

    def check(self, volume: Object | None = None) -> None:
        """Raises ConfigError if this volume, or else any, still lacks a certificate."""
        self.follow()
        for name, each in self._all:
            if not each.files and (volume is None or name == volume["name"]):
                raise ConfigError(each.why_missing)

    def files_of(self, volume: Object) -> dict[str, bytes]:
        """The volume's keys and certificates, by relative path."""
        return {path: text for name, each in self._all if name == volume["name"] for path, text in each.files.items()}


class _Certificate:
    """The key and the certificate of one projection."""

    def __init__(self, projection: Object, host: Host, supervisor: Supervisor, on_answer: Callable[[], None]) -> None:
        self._projection = projection
        self._host = host
        self._supervisor = supervisor
        self._on_answer = on_answer
        # By relative path. They stay while the next certificate is being asked for.
        self.files: dict[str, bytes] = {}
        # When the next request is to be made. Infinite while one is open, and after a refusal.
        self.due = -math.inf
        # The name of the open request, and its private key.
        self._open: tuple[str, bytes] | None = None
        # Why there is no certificate, for the FailedMount Event.
        self.why_missing = "credential bundle is not issued yet"

    def follow(self) -> None:
        if self._open:
            self._read_answer(*self._open)
        if self.due <= self._host.now():
            self.due = math.inf
            self._supervisor.start(self._request(), f"the certificate of the pod {self._host.pod['metadata']['name']}")

    def _read_answer(self, name: str, key: bytes) -> None:
        request = self._host.sources.get(CERTIFICATE_REQUESTS, name, self._host.pod["metadata"]["namespace"])
        if request is None:
            self.due = self._host.now() + _RETRY_SECONDS
        elif refusal := condition(request, "Denied") or condition(request, "Failed"):
            self.why_missing = (
                f"PodCertificateRequest {name}: {refusal['type']}: {refusal['reason']}: {refusal['message']}"
            )
            if self.files:
                self._host.warn_once("FailedMount", f"the certificate is not renewed: {self.why_missing}")
        elif condition(request, "Issued"):
            chain = request["status"]["certificateChain"].encode()
            contents = {"credentialBundlePath": key + chain, "keyPath": key, "certificateChainPath": chain}
            self.files = {self._projection[name]: text for name, text in contents.items() if name in self._projection}
            self.due = epoch_seconds(request["status"]["beginRefreshAt"])
        else:
            return
        self._open = None

    async def _request(self) -> None:
        try:
            key, stub = await asyncio.to_thread(_new_key, self._projection["keyType"])
            self._open = (await self._host.sources.request_certificate(self._request_for(stub)), key)
        except (ApiError, ConfigError) as error:
            self.why_missing = f"cannot create a PodCertificateRequest: {error}"
            self.due = self._host.now() + _RETRY_SECONDS
        self._on_answer()

    def _request_for(self, stub: bytes) -> Object:
        """Raises ConfigError."""
        pod = self._host.pod
        namespace, name, uid = (pod["metadata"][field] for field in ("namespace", "name", "uid"))
        account_name = pod["spec"].get("serviceAccountName", "default")
        account = self._host.sources.get(ACCOUNTS, account_name, namespace)
        node = self._host.sources.get("nodes", pod["spec"]["nodeName"])
        if account is None or node is None:
            raise ConfigError(f'serviceaccounts "{account_name}" not found' if node else "the node has gone")
        spec = {
            "signerName": self._projection["signerName"],
            "podName": name,
            "podUID": uid,
            "serviceAccountName": account_name,
            "serviceAccountUID": account["metadata"]["uid"],
            "nodeName": node["metadata"]["name"],
            "nodeUID": node["metadata"]["uid"],
            "maxExpirationSeconds": self._projection.get("maxExpirationSeconds"),
            "unverifiedUserAnnotations": self._projection.get("userAnnotations"),
            "stubPKCS10Request": base64.b64encode(stub).decode(),
        }
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
        return {"metadata": {"namespace": namespace, "generateName": "req-", "ownerReferences": [owner]}, "spec": spec}


def _new_key(key_type: str) -> tuple[bytes, bytes]:
    """The private key as PEM, and as DER a signing request that holds only its public key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    key: ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
    if key_type == "ED25519":
        key = ed25519.Ed25519PrivateKey.generate()
    elif key_type.startswith("RSA"):
        key = rsa.generate_private_key(65537, int(key_type.removeprefix("RSA")))
    else:
        curves = {"ECDSAP256": ec.SECP256R1(), "ECDSAP384": ec.SECP384R1(), "ECDSAP521": ec.SECP521R1()}
        key = ec.generate_private_key(curves[key_type])
    digest = None if key_type == "ED25519" else hashes.SHA256()
    stub = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([])).sign(key, digest)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, stub.public_bytes(serialization.Encoding.DER)
