"""ValidatingAdmissionPolicyBindings."""

from apiserver.apis.admissionregistration import criteria, parameters
from apiserver.meta import Object, names
from apiserver.meta.checks import at, each, fields, holds, one_of, required, unique
from apiserver.meta.problems import Problems, forbidden, missing
from apiserver.meta.selectors import label_selector, selector_text
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, value_at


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


class ValidatingAdmissionPolicyBindings(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)
    columns = (NAME, Column("PolicyName", value_at("spec.policyName")), Column("ParamRef", _param_ref), AGE)

    def default(self, obj: Object) -> None:
        if "matchResources" in obj["spec"]:
            criteria.default_selection(obj["spec"]["matchResources"])

    async def begin(self, attempt: Attempt) -> None:
        spec = at(attempt.new, "spec") or {}
        changed = any(spec.get(field) != at(attempt.old, "spec", field) for field in ("policyName", "paramRef"))
        if "paramRef" in spec and changed and not list(_BINDING(attempt.new)):
            policy = await self.context.client.recent(parameters.POLICIES, spec["policyName"])
            kind = at(policy, "spec", "paramKind") or {}
            await parameters.confirm_readable(self.context, attempt, "spec.paramRef", kind, spec["paramRef"])

    def validate(self, obj: Object) -> Problems:
        return _BINDING(obj)


STRATEGY = ValidatingAdmissionPolicyBindings
