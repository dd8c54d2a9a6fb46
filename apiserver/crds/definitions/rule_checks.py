"""Validates a schema's x-kubernetes-validations: that each is well formed, compiles, and is not too costly."""

from dataclasses import dataclass, field

from apiserver.catalog.custom import LIST_TYPE, RULES
from apiserver.cel import CompileError
from apiserver.cel.shapes import REQUEST_BYTES
from apiserver.crds.resources.expressions import Rule, RuleTree, follow
from apiserver.meta import Object
from apiserver.meta.checks import one_of
from apiserver.meta.problems import Problem, Problems, forbidden, invalid, missing, under

# Upstream's limits on the estimates: for a rule over all the values that it can meet, and for a whole schema.
_RULE_LIMIT = 10_000_000
_SCHEMA_LIMIT = 100_000_000
_COSTLIEST_SHOWN = 4
_ADVICE = "try simplifying the rule, or adding maxItems, maxProperties and maxLength"
_reason = one_of("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")


def rule_problems(schema: Object) -> Problems:
    for index, facts in enumerate(schema.get(RULES, ())):
        yield from under(f"{RULES}[{index}]", _form(facts, schema))


def _has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _form(facts: Object, schema: Object) -> Problems:
    rule = facts["rule"].strip()
    message = facts.get("message", "").strip()
    if not rule:
        yield missing("rule", "rule is not specified")
    elif "message" in facts and (not message or _has_line_break(message)):
        yield invalid("message", facts["message"], "must be one line, and not an empty one")
    elif _has_line_break(rule) and not message:
        yield missing("message", "message must be specified if rule contains line breaks")
    if facts.get("messageExpression", "").isspace():
        yield missing("messageExpression", "must be non-empty if specified")
    if "reason" in facts:
        yield from under("reason", _reason(facts["reason"]))
    try:
        path = facts.get("fieldPath", "")
        if _has_line_break(path):
            raise ValueError("it has a line break")
        follow(schema, path)
    except ValueError as error:
        yield invalid("fieldPath", path, f"must be a valid path: {error}")


def compilation_problems(root: RuleTree, flawed: list[str]) -> list[Problem]:
    """Leaves out the rules of a node that has one of the `flawed` paths in or below it."""
    audit = _Audit(flawed)
    audit.visit(root, "", 1, is_paired=True)
    if sum(cost for cost, _ in audit.costs) > _SCHEMA_LIMIT:
        for cost, path in sorted(audit.costs, key=lambda entry: -entry[0])[:_COSTLIEST_SHOWN]:
            if cost >= _SCHEMA_LIMIT // 100:
                audit.problems.append(forbidden(path, "contributed to the schema's estimated cost exceeding budget"))
        audit.problems.append(forbidden("", f"the estimated cost of all rules exceeds budget ({_ADVICE})"))
    return audit.problems


@dataclass
class _Audit:
    flawed: list[str]
    problems: list[Problem] = field(default_factory=list)
    costs: list[tuple[int, str]] = field(default_factory=list)

    def visit(self, tree: RuleTree, path: str, count: int | None, *, is_paired: bool) -> None:
        """`count` is how many values of an object the node can stand for, if the schema bounds that."""
        schema = tree.schema
        if tree.rules and not any(flaw.startswith(path) for flaw in self.flawed):
            if not tree.shape:
                self.problems.append(Problem("InternalError", path + RULES, detail="the schema gives `self` no type"))
            else:
                times = REQUEST_BYTES // (tree.shape.least_bytes + 1) if count is None else count
                for index, rule in enumerate(tree.rules):
                    self._compile(rule, f"{path}{RULES}[{index}].", times, is_paired)
        if schema.get("type") == "array" or "additionalProperties" in schema:
            most = schema.get("maxItems" if schema.get("type") == "array" else "maxProperties")
            count = None if count is None or most is None else count * max(most, 0)
        for name, child in tree.fields.items():
            self.visit(child, f"{path}properties[{name}].", count, is_paired=is_paired)
        if tree.values:
            self.visit(tree.values, f"{path}additionalProperties.", count, is_paired=is_paired)
        if tree.items:
            self.visit(tree.items, f"{path}items.", count, is_paired=is_paired and schema.get(LIST_TYPE) == "map")

    def _compile(self, rule: Rule, path: str, times: int, is_paired: bool) -> None:
        facts = rule.facts
        uses_old = False
        try:
            key = "rule"
            rule.program.vet_for_version("bool")
            self._charge(path + key, rule.program.cost * times)
            key = "messageExpression"
            uses_old = rule.is_transition
            if rule.message_program:
                rule.message_program.vet_for_version("string")
                self._charge(path + key, rule.message_program.cost)
        except CompileError as error:
            self.problems.append(invalid(path + key, facts[key], str(error)))
        if uses_old and not is_paired:
            why = "oldSelf cannot be used on the uncorrelatable portion of the schema: in a list that has no keys"
            self.problems.append(invalid(f"{path}rule", facts["rule"], why))
        if "optionalOldSelf" in facts and not uses_old:
            why = "may not be set if oldSelf is not used in rule"
            self.problems.append(invalid(f"{path}optionalOldSelf", facts["optionalOldSelf"], why))

    def _charge(self, path: str, cost: int) -> None:
        self.costs.append((cost, path))
        if cost > _RULE_LIMIT:
            factor = "more than 100" if cost > _RULE_LIMIT * 100 else f"{cost / _RULE_LIMIT:f}"
            self.problems.append(forbidden(path, f"estimated cost exceeds budget by factor of {factor}x ({_ADVICE})"))
