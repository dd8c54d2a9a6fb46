"""The admission that users configure through the API: webhooks and policies.

Most servers never hold such an object, and then never import the code that acts on one.
"""

from abc import ABC, abstractmethod
from typing import Protocol

from apiserver.admission.compiled import Compiled
from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object

_GROUP = "admissionregistration.k8s.io"


class _Dispatcher(Protocol):
    async def admit(self, attributes: Attributes) -> None: ...


class _Configured(Plugin, ABC):
    # The resource whose objects configure it.
    resource: str

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.needs = context.informers.late_informer(self.resource)
        self._dispatcher = Compiled(self.needs, self.dispatcher_for)

    @abstractmethod
    def dispatcher_for(self, objects: list[Object]) -> _Dispatcher: ...

    async def dispatch(self, attributes: Attributes) -> None:
        if dispatcher := await self._dispatcher.current():
            await dispatcher.admit(attributes)


class MutatingAdmissionPolicy(_Configured):
    resource = f"mutatingadmissionpolicybindings.{_GROUP}"
    mutate = _Configured.dispatch

    @classmethod
    def is_wanted(cls, context: Context) -> bool:
        return context.release.serves(cls.resource)

    def dispatcher_for(self, objects: list[Object]) -> _Dispatcher:
        from apiserver.admission.mutating_policies import MutatingPolicies

        return MutatingPolicies(self.context, objects)


class MutatingAdmissionWebhook(_Configured):
    resource = f"mutatingwebhookconfigurations.{_GROUP}"
    mutate = _Configured.dispatch

    def dispatcher_for(self, objects: list[Object]) -> _Dispatcher:
        from apiserver.admission.webhooks import MutatingWebhooks

        return MutatingWebhooks(self.context, objects)


class ValidatingAdmissionPolicy(_Configured):
    resource = f"validatingadmissionpolicybindings.{_GROUP}"
    validate = _Configured.dispatch

    def dispatcher_for(self, objects: list[Object]) -> _Dispatcher:
        from apiserver.admission.policies import BoundPolicies

        return BoundPolicies(self.context, objects)


class ValidatingAdmissionWebhook(_Configured):
    resource = f"validatingwebhookconfigurations.{_GROUP}"
    validate = _Configured.dispatch

    def dispatcher_for(self, objects: list[Object]) -> _Dispatcher:
        from apiserver.admission.webhooks import ValidatingWebhooks

        return ValidatingWebhooks(self.context, objects)
