"""Validates a custom resource against its schema: keywords, then Kubernetes' extensions, then CEL rules."""

from functools import cached_property

from apiserver.cel import OverBudgetError
from apiserver.crds.resources.correlation import UNPAIRED, old_field
from apiserver.crds.resources.expressions import Findings, RuleTree
from apiserver.crds.resources.extensions import embedded_check, list_check
from apiserver.crds.resources.keywords import Keywords, Lists, naming_its_field
from apiserver.meta import Object
from apiserver.meta.checks import Check
from apiserver.meta.problems import Problem, invalid, under

# Rules count on the types and the bounds of the schema, so they do not run on an object that breaks them.
_BLOCKING = {f"FieldValue{reason}" for reason in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_UNCHECKED = "some validation rules were not checked because the object was invalid"


class Validator:
    def __init__(self, schema: Object) -> None:
        self._schema = schema
        self._keywords = Keywords(schema)
        self._status = Keywords(schema.get("properties", {}).get("status", {}))
        self.rules = RuleTree(schema, is_resource=True)
        self._has_rules = bool(self.rules)

    def examine(
        self, obj: Object, old: Object | None, earlier: list[Problem], only_status: bool, ratchets: bool
    ) -> Findings:
        """What is wrong besides `earlier`. Run it inside `cel.budget.metered`."""
        try:
            problems = self._schema_problems(obj, old, only_status, ratchets)
        except OverBudgetError as error:
            return Findings([invalid("", "object", f"{error} in checking the schema")])
        if not self._has_rules:
            return Findings(problems)
        if (earlier or problems) and any(problem.reason in _BLOCKING for problem in (*earlier, *problems)):
            return Findings([*problems, invalid("", None, _UNCHECKED)])
        findings = self.rules.run(obj, UNPAIRED if old is None else old, ratchets=ratchets)
        findings.problems[:0] = problems
        return findings

    def _schema_problems(self, obj: Object, old: Object | None, only_status: bool, ratchets: bool) -> list[Problem]:
        before = old if ratchets and old is not None else UNPAIRED
        lists: Lists = []
        if not only_status:
            problems = self._keywords.problems(obj, before, lists)
            problems = [*map(naming_its_field, problems), *self._embedded(obj)]
        elif "status" in obj:
            problems = self._status.problems(obj["status"], old_field(before, "status"), lists)
            problems = under("status", map(naming_its_field, problems))
        else:
            return []
        # Only an object that may have repeats pays for the walk that finds their paths.
        if not problems and not (lists and any(repeat for check, items in lists for repeat in check(items))):
            return []
        # An object that has repeats already may keep them, and gain more.
        if (repeats := list(self._lists(obj))) and (old is None or not any(self._lists(old))):
            problems += repeats
        return problems

    @cached_property
    def _lists(self) -> Check:
        return list_check(self._schema)

    @cached_property
    def _embedded(self) -> Check:
        return embedded_check(self._schema)
