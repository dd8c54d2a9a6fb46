"""ValidatingAdmissionPolicyBindings."""

from apiserver.apis.admissionregistration import criteria, parameters
from apiserver.apis.shared.admission import POLICIES
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import at, each, fields, holds, one_of, required, unique
from apiserver.meta.problems import Problems, forbidden, missing
from apiserver.meta.selectors import label_selector, selector_text
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _name_or_selector(reference: Object) -> Problems:
    if "name" in reference and "selector" in reference:
        yield from (forbidden(field, "name and selector are mutually exclusive") for field in ("name", "selector"))
    elif "name" not in reference and "selector" not in reference:
        yield missing("", "one of name or selector must be specified")


_BINDING = fields(
    spec=fields(
        policyName=required(names.dns_subdomain),
        paramRef=fields(
            _name_or_selector,
            name=names.path_segment,
            selector=label_selector,
            parameterNotFoundAction=required(one_of("Allow", "Deny")),
        ),
        matchResources=criteria.match_resources,
        validationActions=required(
            each(one_of("Audit", "Deny", "Warn")),
            unique(),
            holds(lambda actions: not {"Deny", "Warn"} <= {*actions}, "must not contain both Deny and Warn"),
        ),
    )
)


def _param_ref(obj: Object, now: float) -> str:
    reference = obj["spec"].get("paramRef", {})
    if "name" in reference:
        return f"{reference.get('namespace', '*')}/{reference['name']}"
    return selector_text(reference["selector"]) if "selector" in reference else "<unset>"


async def _authorize(context: Context, attributes: Attributes) -> None:
    spec = at(attributes.new, "spec") or {}
    changed = any(spec.get(field) != at(attributes.old, "spec", field) for field in ("policyName", "paramRef"))
    if "paramRef" in spec and changed and not list(_BINDING(attributes.new)):
        policy = await context.client.recent(POLICIES, spec["policyName"])
        kind = at(policy, "spec", "paramKind") or {}
        await parameters.confirm_readable(context, attributes, "spec.paramRef", kind, spec["paramRef"])


class ValidatingAdmissionPolicyBindings(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)
    table = Table(NAME, Column("PolicyName", value_at("spec.policyName")), Column("ParamRef", _param_ref), AGE)
    validation = Validation(_BINDING, authorize=_authorize)

    def default(self, obj: Object) -> None:
        if "matchResources" in obj["spec"]:
            criteria.default_selection(obj["spec"]["matchResources"])


STRATEGY = ValidatingAdmissionPolicyBindings
