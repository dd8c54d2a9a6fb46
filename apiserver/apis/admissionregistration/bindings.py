"""What the bindings of validating and of mutating policies have in common."""

from apiserver.apis.admissionregistration import criteria, parameters
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, fields, one_of, required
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


_common_fields = fields(
    policyName=required(names.dns_subdomain),
    paramRef=fields(
        _name_or_selector,
        name=names.path_segment,
        selector=label_selector,
        parameterNotFoundAction=required(one_of("Allow", "Deny")),
    ),
    matchResources=criteria.match_resources,
)


def _param_ref(obj: Object, now: float) -> str:
    reference = obj["spec"].get("paramRef", {})
    if "name" in reference:
        return f"{reference.get('namespace', '*')}/{reference['name']}"
    return selector_text(reference["selector"]) if "selector" in reference else "<unset>"


def validation(policies: str, own_fields: Check) -> Validation:
    """`policies` names the resource that is bound. `own_fields` checks the rest of the spec."""
    check = fields(spec=all_of(_common_fields, own_fields))

    async def authorize(context: Context, attributes: Attributes) -> None:
        spec = at(attributes.new, "spec") or {}
        changed = any(spec.get(field) != at(attributes.old, "spec", field) for field in ("policyName", "paramRef"))
        if "paramRef" in spec and changed and not list(check(attributes.new)):
            policy = await context.client.recent(policies, spec["policyName"])
            kind = at(policy, "spec", "paramKind") or {}
            await parameters.confirm_readable(context, attributes, "spec.paramRef", kind, spec["paramRef"])

    return Validation(check, authorize=authorize)


class Bindings(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)
    table = Table(NAME, Column("PolicyName", value_at("spec.policyName")), Column("ParamRef", _param_ref), AGE)

    def default(self, obj: Object) -> None:
        if "matchResources" in obj["spec"]:
            criteria.default_selection(obj["spec"]["matchResources"])
