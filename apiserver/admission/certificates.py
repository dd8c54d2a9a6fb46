"""Who may approve and sign certificate requests, and which subject nobody may ask for."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.certificates.pem import organisations
from apiserver.meta import errors
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS
from apiserver.registry.calls import Attempt

_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"


class Certificates(Plugin):
    async def validate(self, attempt: Attempt) -> None:
        call, new, old = attempt.call, attempt.new, attempt.old
        if new is None:
            return
        signer = new["spec"]["signerName"]
        if old is None:
            if signer == _CLIENT_SIGNER and MASTERS in organisations(new["spec"]["request"]):
                why = f"the signer {signer} may not be asked for a certificate in the group {MASTERS}"
                raise errors.forbidden(call.resource, attempt.name, why)
        elif call.subresource == "approval":
            await self._demand(attempt, "approve", signer)
        elif call.subresource == "status" and new["status"] != old["status"]:
            await self._demand(attempt, "sign", signer)

    async def _demand(self, attempt: Attempt, verb: str, signer: str) -> None:
        """The right may be held for this signer, or for all those of its domain."""
        call = attempt.call
        for name in (signer, f"{signer.partition('/')[0]}/*"):
            info = RequestInfo(verb=verb, path="", group=call.resource.group, resource="signers", name=name)
            if await self.context.access.allows(call.user, info):
                return
        why = f"user not permitted to {verb} requests with signerName {quote(signer)}"
        raise errors.forbidden(call.resource, attempt.name, why)
