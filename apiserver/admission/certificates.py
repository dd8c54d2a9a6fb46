"""Who may approve and sign certificate requests, and which subject nobody may ask for."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.pem import organisations
from apiserver.attributes import Attributes
from apiserver.meta import errors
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
            await self._demand(attributes, "approve", signer)
        elif attributes.subresource == "status" and new["status"] != old["status"] and self.is_on("CertificateSigning"):
            await self._demand(attributes, "sign", signer)

    async def _demand(self, attributes: Attributes, verb: str, signer: str) -> None:
        """The right may be held for this signer, or for all those of its domain."""
        for name in (signer, f"{signer.partition('/')[0]}/*"):
            info = RequestInfo(verb=verb, path="", group=attributes.resource.group, resource="signers", name=name)
            if await self.context.access.allows(attributes.user, info):
                return
        why = f"user not permitted to {verb} requests with signerName {quote(signer)}"
        raise errors.forbidden(attributes.resource, attributes.name, why)
