"""ResourceClaimTemplates."""

from apiserver.apis.resource import requests
from apiserver.apis.resource.versions import DeviceStrategy
from apiserver.apis.shared import empty_fields
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable
from apiserver.meta.metadata import claim_template_metadata
from apiserver.meta.problems import Path, Problem, Problems
from apiserver.registry.validation import Validation

_TEMPLATE = fields(spec=fields(metadata=claim_template_metadata, spec=requests.check_spec))
_FIXED = immutable("spec")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_FIXED(obj, old), *_TEMPLATE(obj)]


async def _conclude(
    context: Context, attributes: Attributes, obj: Object, old: Object | None, problems: list[Problem]
) -> None:
    if old is None:
        listed = obj["spec"]["spec"]["devices"]["requests"]
        problems += await requests.check_admin_access(context, attributes, "spec.devices.requests", listed)


def _check_empty_field(path: Path, obj: Object, old: Object | None) -> Problems:
    return empty_fields.in_claim_template_metadata(path) if path[:-1] == ("spec", "metadata") else ()


class ResourceClaimTemplates(DeviceStrategy):
    validation = Validation(_TEMPLATE, _validate_update, check_empty_field=_check_empty_field, conclude=_conclude)

    def default(self, obj: Object) -> None:
        requests.default_spec(obj["spec"]["spec"], self.context.release.minor)


STRATEGY = ResourceClaimTemplates
