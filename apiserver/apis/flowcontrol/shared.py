"""What FlowSchemas and PriorityLevelConfigurations have in common."""

from apiserver.meta.checks import all_of, each, fields, required, unique
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status


class _Conditions(Status):
    keeps_metadata = ("labels", "annotations", "finalizers", "ownerReferences", "generateName")


class FlowControlStrategy(Strategy):
    generation_fields = ("spec",)
    subresources = {"status": _Conditions(fields(conditions=all_of(each(fields(type=required())), unique("type"))))}
