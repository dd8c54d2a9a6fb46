"""A new Ingress that names no IngressClass gets the default one."""

from apiserver.admission.default_class import DEFAULT, default_class
from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.classes import (
    INGRESS_CLASS_ANNOTATION,
    is_default_ingress_class,
)
from apiserver.attributes import Attributes
from apiserver.meta import Object


def _by_default(ingress_class: Object) -> list[str]:
    return [DEFAULT] if is_default_ingress_class(ingress_class) else []


class DefaultIngressClass(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        obj = attributes.new
        if attributes.operation != "CREATE" or not obj:
            return
        if "ingressClassName" in obj["spec"] or INGRESS_CLASS_ANNOTATION in obj["metadata"].get("annotations", ()):
            return
        if name := await default_class(self.context.informers.informer("ingressclasses"), _by_default):
            obj["spec"]["ingressClassName"] = name
