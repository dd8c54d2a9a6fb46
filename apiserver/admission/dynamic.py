"""The admission that users configure through the API: webhooks and policies.

Most servers never hold such an object, and then never import the code that acts on one.
"""

from typing import Protocol

from apiserver.admission.compiled import Compiled
from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object

_GROUP = "admissionregistration.k8s.io"
_MUTATING_BINDINGS = f"mutatingadmissionpolicybindings.{_GROUP}"


class _Dispatcher(Protocol):
    async def admit(self, attributes: Attributes) -> None: ...


class PoliciesAndWebhooks(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        informer = context.informers.late_informer
        self._mutating_policies = None
        if context.release.serves(_MUTATING_BINDINGS) and self.is_on("MutatingAdmissionPolicy"):
            self._mutating_policies = Compiled(informer(_MUTATING_BINDINGS), self._bound_mutating_policies)
        self._mutating = Compiled(informer(f"mutatingwebhookconfigurations.{_GROUP}"), self._mutating_webhooks)
        self._policies = Compiled(informer(f"validatingadmissionpolicybindings.{_GROUP}"), self._bound_policies)
        self._validating = Compiled(informer(f"validatingwebhookconfigurations.{_GROUP}"), self._validating_webhooks)

    async def mutate(self, attributes: Attributes) -> None:
        if self._mutating_policies and (policies := await self._mutating_policies.current()):
            await policies.admit(attributes)
        if self.is_on("MutatingAdmissionWebhook") and (webhooks := await self._mutating.current()):
            await webhooks.admit(attributes)

    async def validate(self, attributes: Attributes) -> None:
        if self.is_on("ValidatingAdmissionPolicy") and (policies := await self._policies.current()):
            await policies.admit(attributes)
        if self.is_on("ValidatingAdmissionWebhook") and (webhooks := await self._validating.current()):
            await webhooks.admit(attributes)

    def _mutating_webhooks(self, configurations: list[Object]) -> _Dispatcher:
        from apiserver.admission.webhooks import MutatingWebhooks

        return MutatingWebhooks(self.context, configurations)

    def _validating_webhooks(self, configurations: list[Object]) -> _Dispatcher:
        from apiserver.admission.webhooks import ValidatingWebhooks

        return ValidatingWebhooks(self.context, configurations)

    def _bound_mutating_policies(self, bindings: list[Object]) -> _Dispatcher:
        from apiserver.admission.mutating_policies import MutatingPolicies

        return MutatingPolicies(self.context, bindings)

    def _bound_policies(self, bindings: list[Object]) -> _Dispatcher:
        from apiserver.admission.policies import BoundPolicies

        return BoundPolicies(self.context, bindings)
