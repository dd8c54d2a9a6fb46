"""A schema's x-kubernetes-validations: compiled when a value first reaches them, and run over an object."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from apiserver.catalog.custom import RULES, part
from apiserver.cel import CompileError, EvaluationError, OverBudgetError
from apiserver.cel.shapes import Shape, shape_of
from apiserver.cel.values import NONE, Optional
from apiserver.crds.resources.correlation import UNPAIRED, is_unchanged, old_field, old_items
from apiserver.meta import Object
from apiserver.meta.problems import MOST_PROBLEMS, NO_VALUE, Problem, invalid, shortened

if TYPE_CHECKING:
    from apiserver.cel.programs import Environment, Program

_LONGEST_MESSAGE = 5 * 1024
_LEADS_TO_RULES = (RULES, "properties", "items", "additionalProperties")
_PATH_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:\\[abfnrtv'\\]|[^'\\])*)'\]")
_ESCAPED = dict(zip("abfnrtv'\\", "\a\b\f\n\r\t\v'\\", strict=True))
# The way to a value, which is spelled out only if a rule fails: the way to its parent, a step's form, and the step.
_Trail = tuple["_Trail", str, str | int] | None
# The schema, the value and the old value of the nearest place that has one. Below it, failures are ratcheted together.
_Paired = tuple[Object, Any, Any]


def follow(schema: Object, path: str) -> tuple[str, Object]:
    """Where a path such as `.a['b.c']` leads: as an error spells it, and its schema. Raises ValueError."""
    spelled = ""
    position = 0
    while position < len(path):
        if not (step := _PATH_STEP.match(path, position)):
            raise ValueError("expected a field after '.', or a quoted one in brackets")
        name = step[1] or re.sub(r"\\(.)", lambda escape: _ESCAPED[escape[1]], step[2])
        position = step.end()
        if name in schema.get("properties", ()):
            spelled = f"{spelled}.{name}"
            schema = schema["properties"][name]
        elif "properties" not in schema and "additionalProperties" in schema:
            spelled = f"{spelled}[{name}]"
            schema = part(schema, "additionalProperties") or {}
        else:
            raise ValueError("does not refer to a valid field")
    return spelled.removeprefix("."), schema


class Findings:
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
        # Rules that fail on a value which the update left alone. They are only warned of.
        self.ratcheted: list[Problem] = []
        self.is_cut_off = False
        # By the id of a value: whether the update left it alone. Many failures may lie below one large value.
        self.unchanged: dict[int, bool] = {}

    def is_ratcheted(self, schema: Object, value: Any, old: Any) -> bool:
        if type(value) not in (dict, list):
            return is_unchanged(schema, value, old)
        if id(value) not in self.unchanged:
            self.unchanged[id(value)] = is_unchanged(schema, value, old)
        return self.unchanged[id(value)]


class Rule:
    """`program` and `message_program` raise CompileError."""

    def __init__(self, facts: Object, owner: "RuleTree") -> None:
        self.facts = facts
        self._owner = owner
        self.has_optional_old = facts.get("optionalOldSelf", False)

    @cached_property
    def program(self) -> "Program":
        return self._compile(self.facts["rule"])

    @cached_property
    def message_program(self) -> "Program | None":
        source = self.facts.get("messageExpression")
        return self._compile(source) if source else None

    @cached_property
    def is_transition(self) -> bool:
        return "oldSelf" in self.program.uses

    @property
    def summary(self) -> str:
        return str(self.facts.get("message") or self.facts["rule"]).strip()

    def failure(self, variables: Object) -> Problem:
        schema = self._owner.schema
        reason = self.facts.get("reason", "FieldValueInvalid")
        message = self._message(variables) or ("" if "message" in self.facts else "failed rule: ") + self.summary
        shown = schema.get("type", "") if reason in ("FieldValueInvalid", "FieldValueDuplicate") else NO_VALUE
        return Problem(reason, follow(schema, self.facts.get("fieldPath", ""))[0], shown, message)

    def _message(self, variables: Object) -> str:
        try:
            text = self.message_program.evaluate(variables) if self.message_program else None
        except EvaluationError:
            return ""
        text = text.strip() if type(text) is str else ""
        return "" if "\n" in text or len(text.encode()) > _LONGEST_MESSAGE else text

    def _compile(self, source: str) -> "Program":
        return self._owner.environment(self.has_optional_old).compile(source)


class RuleTree:
    """A node of a schema, with those of its children that lead to rules."""

    def __init__(self, schema: Object, *, is_resource: bool = False) -> None:
        self.schema = schema
        self._is_resource = is_resource
        self.rules = [Rule(facts, self) for facts in schema.get(RULES, ())]
        properties = schema.get("properties", {})
        self.fields = {name: tree for name, inner in properties.items() if (tree := _with_rules(inner)) is not None}
        self.items = _with_rules(part(schema, "items"))
        self.values = _with_rules(part(schema, "additionalProperties"))
        self._environments: dict[bool, Environment] = {}

    def __bool__(self) -> bool:
        return bool(self.rules or self.fields or self.items or self.values)

    @cached_property
    def shape(self) -> Shape | None:
        return shape_of(self.schema, is_resource=self._is_resource)

    def environment(self, has_optional_old: bool) -> "Environment":
        from apiserver.cel.programs import Environment

        if not (shape := self.shape):
            raise CompileError("a rule needs a schema that gives its value a type")
        if has_optional_old not in self._environments:
            old = Shape("optional", shape.most, items=shape) if has_optional_old else shape
            self._environments[has_optional_old] = Environment({"self": shape, "oldSelf": old})
        return self._environments[has_optional_old]

    def run(self, value: Any, old: Any, *, ratchets: bool) -> Findings:
        findings = Findings([])
        self._visit(value, old, None, (self.schema, value, old if ratchets else UNPAIRED), findings)
        return findings

    def _visit(self, value: Any, old: Any, trail: _Trail, paired: _Paired, findings: Findings) -> None:
        if value is None or findings.is_cut_off or len(findings.problems) >= MOST_PROBLEMS:
            return
        if old is not UNPAIRED and paired[2] is not UNPAIRED:
            paired = (self.schema, value, old)
        if self.rules:
            self._run_own(value, old, trail, paired, findings)
        if type(value) is dict and (self.fields or self.values is not None):
            for name, item in value.items():
                if name in self.fields:
                    self.fields[name]._visit(item, old_field(old, name), (trail, ".{}", name), paired, findings)
                if self.values is not None:
                    self.values._visit(item, old_field(old, name), (trail, "[{}]", name), paired, findings)
        elif type(value) is list and self.items is not None:
            olds = old_items(self.schema, value, old)
            for index, item in enumerate(value):
                self.items._visit(item, olds[index], (trail, "[{}]", index), paired, findings)

    @cached_property
    def _reader(self) -> Callable[[Any], Any] | None:
        return self.shape.reader() if self.shape else None

    def _run_own(self, value: Any, old: Any, trail: _Trail, paired: _Paired, findings: Findings) -> None:
        has_old = old is not UNPAIRED and old is not None
        read = self._reader
        for rule in self.rules:
            try:
                variables = {"self": read(value) if read else value}
                if has_old:
                    before = read(old) if read else old
                    variables["oldSelf"] = Optional(before) if rule.has_optional_old else before
                elif rule.has_optional_old:
                    variables["oldSelf"] = NONE
                elif rule.is_transition:
                    continue
                if rule.program.evaluate(variables) is not True:
                    is_ratcheted = not rule.is_transition and findings.is_ratcheted(*paired)
                    found = findings.ratcheted if is_ratcheted else findings.problems
                    found.append(rule.failure(variables).under(_spelled(trail)))
            except (CompileError, EvaluationError, OverBudgetError, ValueError, TypeError, AttributeError) as error:
                findings.is_cut_off = isinstance(error, OverBudgetError)
                why = f"{error} evaluating rule: {rule.summary}"
                findings.problems.append(invalid(_spelled(trail), self.schema.get("type", ""), why))
                if findings.is_cut_off:
                    return


def _with_rules(schema: Object | None) -> RuleTree | None:
    return None if schema is None or schema.keys().isdisjoint(_LEADS_TO_RULES) else RuleTree(schema) or None


def _spelled(trail: _Trail) -> str:
    steps = []
    while trail:
        trail, form, step = trail
        steps.append(form.format(shortened(str(step))))
    return shortened("".join(reversed(steps))).removeprefix(".")
