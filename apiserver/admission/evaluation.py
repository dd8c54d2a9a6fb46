"""Evaluates the expressions of a policy or a webhook on one write."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from apiserver.admission.review import Review
from apiserver.apis.shared.expressions import Scope
from apiserver.auth.identities import account_groups, account_username
from apiserver.cel import EvaluationError, OverBudgetError
from apiserver.cel.budget import PER_WRITE, metered
from apiserver.cel.library.authorizer import Authorizer, Decision
from apiserver.cel.programs import Program
from apiserver.cel.values import Lazy
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User

Result = TypeVar("Result")
# Takes an expression's text. Raises EvaluationError.
Evaluate = Callable[[str], Any]
# Upstream's cost budget for all the match conditions of one webhook or policy.
_CONDITIONS_BUDGET = 2_500_000
_REQUEST_FIELDS = ("verb", "path", "resource", "group", "subresource", "namespace", "name")
_NO_VARIABLES = Scope()


class _UndecidedError(Exception):
    """An expression asks the authorizer, which has to be awaited. The work then starts again, with the answer known."""

    def __init__(self, asked: dict[str, str]) -> None:
        self.asked = asked


class Evaluation:
    def __init__(
        self,
        review: Review,
        request: Object,
        scope: Scope = _NO_VARIABLES,
        params: Object | None = None,
        namespace: Object | None = None,
    ) -> None:
        self._review = review
        self._scope = scope
        self._decisions: dict[frozenset[tuple[str, str]], Decision] = {}
        resource = review.attributes.resource
        about = {"group": resource.group, "resource": resource.plural, "subresource": review.attributes.subresource}
        self._inputs = {
            "object": request["object"],
            "oldObject": request["oldObject"],
            "request": request,
            "params": params,
            "namespaceObject": namespace,
            "authorizer": Authorizer(self._decided),
            "authorizer.requestResource": Authorizer(
                self._decided, {**about, "namespace": review.namespace, "name": review.name}
            ),
        }

    async def run(
        self, work: Callable[[Evaluate], Result], budget: int = PER_WRITE, *, patches: bool = False
    ) -> Result:
        """`work` may be started several times, and in another thread. Raises OverBudgetError.

        With `patches`, its expressions can use the types of a mutation.
        """
        while True:
            try:
                return await metered(lambda: work(self._evaluator(patches)), budget)
            except _UndecidedError as question:
                self._decisions[frozenset(question.asked.items())] = await self._decide(question.asked)

    async def meets(self, conditions: Sequence[Object]) -> tuple[bool, str]:
        """Whether every condition holds, and the error if one fails to evaluate. A false one outweighs errors."""

        def check(evaluate: Evaluate) -> tuple[bool, str]:
            trouble = ""
            for condition in conditions:
                try:
                    if evaluate(condition["expression"]) is False:
                        return False, ""
                except EvaluationError as error:
                    trouble = trouble or str(error)
            return not trouble, trouble

        try:
            return await self.run(check, _CONDITIONS_BUDGET) if conditions else (True, "")
        except OverBudgetError as error:
            return False, f"the match conditions were cut off: {error}"

    def _evaluator(self, patches: bool) -> Evaluate:
        inputs = dict(self._inputs)
        inputs["variables"] = Lazy({name: partial(_value, program, inputs) for name, program in self._scope.variables})

        def evaluate(source: str) -> Any:
            try:
                return _value(self._scope.compile(source, has_patch_types=patches), inputs)
            except EvaluationError as error:
                raise EvaluationError(f"expression {quote(source)} resulted in error: {error}") from None

        return evaluate

    def _decided(self, asked: dict[str, str]) -> Decision:
        if (decision := self._decisions.get(frozenset(asked.items()))) is None:
            raise _UndecidedError(asked)
        return decision

    async def _decide(self, asked: dict[str, str]) -> Decision:
        user = self._review.attributes.user
        if "serviceAccount" in asked:
            namespace, _, name = asked["serviceAccount"].partition(":")
            user = User(account_username(namespace, name), account_groups(namespace))
        info = RequestInfo(**{field: asked.get(field, "") for field in _REQUEST_FIELDS})
        info.field_selector = asked.get("fieldSelector", "")
        info.label_selector = asked.get("labelSelector", "")
        info.version = "*"
        decision = await self._review.context.access.decide(user, info)
        return Decision(decision.allowed, decision.reason, decision.error)


def _value(program: Program | str, inputs: Object) -> Any:
    # Another server may have stored an expression that does not compile here.
    if isinstance(program, str):
        raise EvaluationError(program)
    return program.evaluate(inputs)
