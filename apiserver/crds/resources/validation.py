"""Validates a custom resource against its schema: keywords, then Kubernetes' extensions, then CEL rules."""

from apiserver.cel import OverBudgetError
from apiserver.crds.resources.correlation import UNPAIRED, old_field
from apiserver.crds.resources.expressions import Findings, RuleTree
from apiserver.crds.resources.extensions import embedded_check, list_check
from apiserver.crds.resources.keywords import Keywords, naming_its_field
from apiserver.meta import Object
from apiserver.meta.problems import Problem, invalid, under

# Rules count on the types and the bounds of the schema, so they do not run on an object that breaks them.
_BLOCKING = {f"FieldValue{reason}" for reason in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_UNCHECKED = "some validation rules were not checked because the object was invalid"


class Validator:
    def __init__(self, schema: Object) -> None:
        self._keywords = Keywords(schema)
        self._status = Keywords(schema.get("properties", {}).get("status", {}))
        self._lists = list_check(schema)
        self._embedded = embedded_check(schema)
        self.rules = RuleTree(schema, is_resource=True)

    def examine(
        self, obj: Object, old: Object | None, earlier: list[Problem], *, only_status: bool, ratchets: bool
    ) -> Findings:
        """What is wrong besides `earlier`. Run it inside `cel.budget.metered`."""
        before = UNPAIRED if old is None else old
        try:
            if not only_status:
                problems = [*_ratcheted(self._keywords, obj, before if ratchets else UNPAIRED), *self._embedded(obj)]
            elif "status" in obj:
                old_status = old_field(before, "status") if ratchets else UNPAIRED
                problems = under("status", _ratcheted(self._status, obj["status"], old_status))
            else:
                problems = []
        except OverBudgetError as error:
            return Findings([invalid("", "object", f"{error} in checking the schema")])
        if (repeats := list(self._lists(obj))) and (old is None or not any(self._lists(old))):
            problems += repeats
        if not self.rules:
            return Findings(problems)
        if (earlier or problems) and any(problem.reason in _BLOCKING for problem in (*earlier, *problems)):
            return Findings([*problems, invalid("", None, _UNCHECKED)])
        findings = self.rules.run(obj, before, ratchets=ratchets)
        findings.problems[:0] = problems
        return findings


def _ratcheted(keywords: Keywords, value: object, old: object) -> list[Problem]:
    """Pairing values with their old ones takes time, so only an object with problems pays for it."""
    problems = keywords.problems(value)
    if problems and old is not UNPAIRED:
        problems = keywords.problems(value, old)
    return list(map(naming_its_field, problems))
