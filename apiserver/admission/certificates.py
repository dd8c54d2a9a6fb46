"""Who may approve, sign or attest for a signer, and which subject a request may not have."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.pem import organisations
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS
from apiserver.meta.well_known import API_CLIENT_SIGNER


class Certificates(Plugin):
    async def validate(self, attributes: Attributes) -> None:
        new = attributes.new
        old = attributes.old
        if new is None:
            return
        signer = new["spec"]["signerName"]
        if old is None:
            is_restricted = signer == API_CLIENT_SIGNER and self.is_on("CertificateSubjectRestriction")
            if is_restricted and MASTERS in organisations(new["spec"]["request"]):
                why = f"the signer {signer} may not be asked for a certificate in the group {MASTERS}"
                raise errors.forbidden(attributes.resource, attributes.name, why)
        elif attributes.subresource == "approval" and self.is_on("CertificateApproval"):
            await _demand(self.context, attributes, "approve", signer)
        elif attributes.subresource == "status" and new["status"] != old["status"] and self.is_on("CertificateSigning"):
            await _demand(self.context, attributes, "sign", signer)


class ClusterTrustBundleAttest(Plugin):
    async def validate(self, attributes: Attributes) -> None:
        new = attributes.new
        old = attributes.old
        if new and "signerName" in new["spec"] and not (old and _same_but_for_collection(new, old)):
            await _demand(self.context, attributes, "attest", new["spec"]["signerName"])


class PodCertificateSigning(Plugin):
    async def validate(self, attributes: Attributes) -> None:
        new = attributes.new
        if new and attributes.old and new["status"] != attributes.old["status"]:
            await _demand(self.context, attributes, "sign", new["spec"]["signerName"])


def _same_but_for_collection(new: Object, old: Object) -> bool:
    """The garbage collector changes only owners and finalizers, and needs no right to the signer."""
    same_metadata = all(new["metadata"].get(name) == old["metadata"].get(name) for name in ("labels", "annotations"))
    return same_metadata and new["spec"] == old["spec"]


async def _demand(context: Context, attributes: Attributes, verb: str, signer: str) -> None:
    """Requires the verb on this signer, or on `DOMAIN/*`."""
    for name in (signer, f"{signer.partition('/')[0]}/*"):
        info = RequestInfo(verb=verb, path="", group=attributes.resource.group, resource="signers", name=name)
        if await context.access.allows(attributes.user, info):
            return
    why = f"user not permitted to {verb} requests with signerName {quote(signer)}"
    raise errors.forbidden(attributes.resource, attributes.name, why)
