"""ResourceClaimTemplates."""

from apiserver.apis.resource import requests
from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable
from apiserver.meta.metadata import claim_template_metadata
from apiserver.meta.problems import Problem, Problems
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy

_TEMPLATE = fields(spec=fields(metadata=claim_template_metadata, spec=requests.check_spec))
_FIXED = immutable("spec")


class ResourceClaimTemplates(Strategy):
    returns_deleted = True

    def default(self, obj: Object) -> None:
        requests.default_spec(obj["spec"]["spec"])

    def prepare_create(self, obj: Object, call: Call) -> None:
        requests.drop_disabled_fields(obj["spec"]["spec"])

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        requests.drop_disabled_fields(obj["spec"]["spec"], old["spec"]["spec"])

    def validate(self, obj: Object) -> Problems:
        return _TEMPLATE(obj)

    def validate_update(self, obj: Object, old: Object) -> Problems:
        return [*_FIXED(obj, old), *_TEMPLATE(obj)]

    async def conclude(self, call: Call, obj: Object, old: Object | None, problems: list[Problem]) -> None:
        if old is None:
            listed = obj["spec"]["spec"]["devices"]["requests"]
            problems += await requests.check_admin_access(call, "spec.devices.requests", listed)


STRATEGY = ResourceClaimTemplates
