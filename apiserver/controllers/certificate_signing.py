"""Signs the approved CertificateSigningRequests of Kubernetes' own signers, with the server's authority."""

import base64
import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from apiserver.apis.shared import pem
from apiserver.auth.credentials import Credentials
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import API_CLIENT_SIGNER

_KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
_KUBELET_SERVING = "kubernetes.io/kubelet-serving"
# By signer, the extended usage that a request must name. Beside it, it may name only the key usages.
_PURPOSES = {API_CLIENT_SIGNER: "client auth", _KUBELET_CLIENT: "client auth", _KUBELET_SERVING: "server auth"}
_EXTENDED_USAGES = {"client auth": ExtendedKeyUsageOID.CLIENT_AUTH, "server auth": ExtendedKeyUsageOID.SERVER_AUTH}
_SIGNATURE = "digital signature"
_ENCIPHERMENT = "key encipherment"
# kube-controller-manager's defaults. A certificate starts early, for clients whose clocks are behind.
_LONGEST_SECONDS = 365 * 24 * 3600
_BACKDATE_SECONDS = 300


class CertificateSigning(Controller):
    resource = "certificatesigningrequests.certificates.k8s.io"
    component = "certificate-controller"

    async def reconcile(self, obj: Object) -> None:
        spec = obj["spec"]
        status = obj["status"]
        is_settled = "certificate" in status or condition(obj, "Denied") or condition(obj, "Failed")
        if spec["signerName"] not in _PURPOSES or is_settled or not condition(obj, "Approved"):
            return
        credentials = self.context.access.credentials
        now = self.clock.now()
        try:
            if credentials is None:
                raise ValueError("a server with --plain-http has no certificate authority")
            request = pem.signing_request(spec["request"])
            _check(spec, request)
            certificate = _sign(spec, request, credentials, now)
        except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
            failure = {
                "type": "Failed",
                "status": "True",
                "reason": "SignerValidationFailure",
                "message": str(error),
                "lastUpdateTime": timestamp(now),
            }
            status = {**status, "conditions": [*status["conditions"], failure]}
        else:
            status = {**status, "certificate": base64.b64encode(certificate).decode()}
        await self.client.update_status(self.resource, obj, status)


def _alternative_names(request: x509.CertificateSigningRequest) -> list[x509.GeneralName]:
    try:
        return list(request.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except x509.ExtensionNotFound:
        return []


def _check(spec: Object, request: x509.CertificateSigningRequest) -> None:
    """Raises ValueError for a request that its signer does not grant."""
    signer = spec["signerName"]
    required = {_PURPOSES[signer]} if signer == API_CLIENT_SIGNER else {_PURPOSES[signer], _SIGNATURE}
    if not required <= set(spec["usages"]) <= {*required, _SIGNATURE, _ENCIPHERMENT}:
        raise ValueError(f"invalid usage: {signer} needs {', '.join(sorted(required))}, and no other purpose")
    if signer == API_CLIENT_SIGNER:
        return
    common_names = [str(name.value) for name in request.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    if not common_names or not common_names[-1].startswith("system:node:"):
        raise ValueError("subject common name does not begin with system:node:")
    if pem.organisations(spec["request"]) != ["system:nodes"]:
        raise ValueError("subject organization is not system:nodes")
    names = _alternative_names(request)
    if signer == _KUBELET_CLIENT and names:
        raise ValueError("subjectAltNames are not allowed")
    are_hosts = all(isinstance(name, (x509.DNSName, x509.IPAddress)) for name in names)
    if signer == _KUBELET_SERVING and not (names and are_hosts):
        raise ValueError("DNS or IP subjectAltName is required, and no other is allowed")


def _sign(spec: Object, request: x509.CertificateSigningRequest, credentials: Credentials, now: float) -> bytes:
    authority = x509.load_pem_x509_certificate(credentials.authority_pem)
    seconds = min(spec.get("expirationSeconds", _LONGEST_SECONDS), _LONGEST_SECONDS)
    end = datetime.datetime.fromtimestamp(now + seconds, datetime.UTC)
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(credentials.authority_key.public_key())
    draft = (
        x509.CertificateBuilder()
        .subject_name(request.subject)
        .issuer_name(authority.subject)
        .public_key(request.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.datetime.fromtimestamp(now - _BACKDATE_SECONDS, datetime.UTC))
        .not_valid_after(min(end, authority.not_valid_after_utc))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([_EXTENDED_USAGES[_PURPOSES[spec["signerName"]]]]), critical=False)
        .add_extension(issuer_key, critical=False)
    )
    if {_SIGNATURE, _ENCIPHERMENT} & set(spec["usages"]):
        draft = draft.add_extension(_key_usage(spec["usages"]), critical=True)
    if names := _alternative_names(request):
        draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return draft.sign(credentials.authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _key_usage(usages: list[str]) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=_SIGNATURE in usages,
        key_encipherment=_ENCIPHERMENT in usages,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )


CONTROLLERS = (CertificateSigning,)
