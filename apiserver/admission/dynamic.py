"""The admission that users configure through the API: webhooks and ValidatingAdmissionPolicies."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from apiserver.admission.plugin import Plugin
from apiserver.meta import Object
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

_GROUP = "admissionregistration.k8s.io"


def _once_configured(module: str, name: str, context: Context) -> Callable[[list[Object]], Any]:
    """Most servers never hold such an object, and then never import the code that acts on one."""
    return lambda objects: objects and getattr(import_module(f"apiserver.admission.{module}"), name)(context, objects)


class PoliciesAndWebhooks(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._mutating, self._policies, self._validating = (
            context.client.derived(f"{plural}.{_GROUP}", _once_configured(module, name, context))
            for plural, module, name in (
                ("mutatingwebhookconfigurations", "webhooks", "MutatingWebhooks"),
                ("validatingadmissionpolicybindings", "policies", "BoundPolicies"),
                ("validatingwebhookconfigurations", "webhooks", "ValidatingWebhooks"),
            )
        )

    async def mutate(self, attempt: Attempt) -> None:
        if webhooks := await self._mutating.current():
            await webhooks.admit(attempt)

    async def validate(self, attempt: Attempt) -> None:
        if policies := await self._policies.current():
            await policies.admit(attempt)
        if webhooks := await self._validating.current():
            await webhooks.admit(attempt)
