"""A new Ingress that names no IngressClass gets the default one."""

from apiserver.admission.default_class import newest
from apiserver.admission.plugin import Plugin
from apiserver.apis.networking.ingressclasses import is_default
from apiserver.apis.networking.ingresses import CLASS_ANNOTATION
from apiserver.registry.calls import Attempt


class DefaultIngressClass(Plugin):
    async def mutate(self, attempt: Attempt) -> None:
        if attempt.operation != "CREATE" or not (ingress := attempt.new):
            return
        if "ingressClassName" in ingress["spec"] or CLASS_ANNOTATION in ingress["metadata"].get("annotations", ()):
            return
        if name := newest(filter(is_default, await self.context.client.select("ingressclasses", recent=True))):
            ingress["spec"]["ingressClassName"] = name
