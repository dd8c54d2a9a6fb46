"""PodCertificateRequests. A node asks on a pod's behalf, and a signer answers through /status."""

import base64

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from apiserver.apis.conditions import conditions
from apiserver.apis.shared import pem, signers
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, each, fields, holds, immutable, max_bytes, one_of, required
from apiserver.meta.conditions import is_true
from apiserver.meta.problems import Problem, Problems, invalid, too_long, under
from apiserver.meta.times import epoch_seconds
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Status
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_OUTCOMES = ("Issued", "Denied", "Failed")
_LARGEST_REQUEST = 10 * 1024
_MINUTE = 60
_HIDDEN = "<certificate data>"
_uid = all_of(holds(bool, "must not be empty"), max_bytes(128))


def _is_supported(key: object) -> bool:
    if isinstance(key, ec.EllipticCurvePublicKey):
        return key.curve.name in ("secp256r1", "secp384r1", "secp521r1")
    return (
        key.key_size in (3072, 4096) if isinstance(key, rsa.RSAPublicKey) else isinstance(key, ed25519.Ed25519PublicKey)
    )


def _stub_request(encoded: str) -> Problems:
    der = base64.b64decode(encoded)
    if len(der) > _LARGEST_REQUEST:
        return [too_long("", _LARGEST_REQUEST)]
    try:
        request = x509.load_der_x509_csr(der)
        if not _is_supported(request.public_key()):
            return [
                invalid("", _HIDDEN, "the key must be Ed25519, ECDSA P256, P384 or P521, or RSA of 3072 or 4096 bits")
            ]
        return () if request.is_signature_valid else [invalid("", _HIDDEN, "invalid signature")]
    except pem.UNREADABLE:
        return [invalid("", _HIDDEN, "must be a valid PKCS#10 CSR")]


def _life(spec: Object) -> Problems:
    return under("maxExpirationSeconds", signers.pod_certificate_life(spec["maxExpirationSeconds"], spec["signerName"]))


_REQUEST = fields(
    spec=fields(
        _life,
        signerName=required(signers.signer_name),
        stubPKCS10Request=required(_stub_request),
        unverifiedUserAnnotations=signers.user_annotations,
        **dict.fromkeys(("podName", "serviceAccountName", "nodeName"), names.dns_subdomain),
        **dict.fromkeys(("podUID", "serviceAccountUID", "nodeUID"), _uid),
    )
)
_conditions = fields(
    conditions=all_of(
        conditions,
        each(fields(type=one_of(*_OUTCOMES), status=one_of("True"))),
        holds(lambda stated: len(stated) == 1, "may hold only one of Issued, Denied and Failed"),
    )
)
_issued_fields = fields(
    certificateChain=required(max_bytes(100 * 1024)),
    **dict.fromkeys(("notBefore", "notAfter", "beginRefreshAt"), required()),
)


def _issued_certificate(status: Object, spec: Object) -> Problems:
    try:
        leaf = pem.chain(status["certificateChain"])[0]
        key = leaf.public_key()
    except pem.UNREADABLE as error:
        yield invalid("certificateChain", _HIDDEN, str(error))
        return
    if key != x509.load_der_x509_csr(base64.b64decode(spec["stubPKCS10Request"])).public_key():
        yield invalid("certificateChain", _HIDDEN, "leaf certificate was not issued to the requested public key")
    start, end = leaf.not_valid_before_utc.timestamp(), leaf.not_valid_after_utc.timestamp()
    for name, time in (("notBefore", start), ("notAfter", end)):
        if epoch_seconds(status[name]) != time:
            yield invalid(name, status[name], "must be the time that is in the leaf certificate")
    if not 60 * _MINUTE <= end - start <= spec["maxExpirationSeconds"]:
        yield invalid("certificateChain", _HIDDEN, "its lifetime must be from 1 hour to spec.maxExpirationSeconds")
    if not start + 10 * _MINUTE <= epoch_seconds(status["beginRefreshAt"]) <= end - 10 * _MINUTE:
        why = "must be at least 10 minutes after notBefore, and as long before notAfter"
        yield invalid("beginRefreshAt", status["beginRefreshAt"], why)


def _outcome(request: Object) -> str:
    return next((outcome for outcome in _OUTCOMES if is_true(request, outcome)), "")


class RequestStatus(Status):
    keeps_metadata = ("labels", "annotations", "finalizers", "ownerReferences")

    def validate(self, obj: Object, old: Object) -> Problems:
        status = obj["status"]
        if problems := list(_conditions(status)):
            return under("status", problems)
        if _outcome(old) or not _outcome(obj):
            why = "can change only once, to Issued, Denied or Failed"
            return () if status == old["status"] else [invalid("status", _HIDDEN, why)]
        if _outcome(obj) == "Issued":
            return under("status", _issued_fields(status) or _issued_certificate(status, obj["spec"]))
        why = "must hold only conditions when the request is denied or has failed"
        return () if status.keys() == {"conditions"} else [invalid("status", _HIDDEN, why)]


async def _conclude(
    context: Context, attributes: Attributes, obj: Object, old: Object | None, problems: list[Problem]
) -> None:
    is_newly_issued = old and not _outcome(old) and _outcome(obj) == "Issued" and not problems
    if is_newly_issued and abs(epoch_seconds(obj["status"]["notBefore"]) - attributes.now) >= 5 * _MINUTE:
        why = "must be within 5 minutes of the server's time"
        problems.append(invalid("status.notBefore", obj["status"]["notBefore"], why))


class PodCertificateRequests(Strategy):
    updates_unconditionally = False
    selectable_fields = {path: text_at(path) for path in ("spec.signerName", "spec.podName", "spec.nodeName")}
    subresources = {"status": RequestStatus()}
    table = Table(
        NAME,
        Column("PodName", value_at("spec.podName")),
        Column("ServiceAccountName", value_at("spec.serviceAccountName")),
        Column("NodeName", value_at("spec.nodeName")),
        Column("SignerName", value_at("spec.signerName")),
        Column("State", lambda obj, _: _outcome(obj) or "Pending"),
    )
    validation = Validation(_REQUEST, immutable("spec"), conclude=_conclude)


STRATEGY = PodCertificateRequests
