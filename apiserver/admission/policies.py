"""Enforces ValidatingAdmissionPolicies, each where its bindings say and with their parameters."""

import logging
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

from apiserver.admission.bindings import Binding, Policy, by_policy, is_exempt
from apiserver.admission.compiled import Compiled
from apiserver.admission.evaluation import Evaluate, Evaluation
from apiserver.admission.review import Review
from apiserver.apis.shared.admission import POLICIES, REASONS
from apiserver.attributes import Attributes
from apiserver.cel import EvaluationError, OverBudgetError
from apiserver.codec import json
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote

log = logging.getLogger(__name__)
_LONGEST_MESSAGE = 5 * 1024
_LONGEST_ANNOTATION = 10 * 1024
_FAILURE_ANNOTATION = "validation.policy.admission.k8s.io/validation_failure"


class _Failure(NamedTuple):
    message: str
    reason: str = "Invalid"
    # An error is subject to the failurePolicy.
    is_error: bool = False
    # If true, it denies the write whatever the binding's validationActions.
    always_denies: bool = False
    # Which of the policy's validations it is.
    position: int = 0


class _Policy(Policy):
    async def failures(self, review: Review, request: Object, binding: Binding) -> AsyncIterator[_Failure]:
        parameters = await binding.parameters(review, self)
        if isinstance(parameters, str):
            yield _Failure(parameters, is_error=True, always_denies=True)
            return
        scope = await self.scope()
        for params in parameters:
            evaluation = Evaluation(review, request, scope, params, await review.namespace_object())
            matches, trouble = await evaluation.meets(self.spec.get("matchConditions", ()))
            try:
                if matches:
                    for failure in await evaluation.run(partial(self._check, review.attributes)):
                        yield failure
            except OverBudgetError as error:
                trouble = f"the validations were cut off: {error}"
            if trouble:
                yield _Failure(trouble, is_error=True)

    def _check(self, attributes: Attributes, evaluate: Evaluate) -> list[_Failure]:
        found = []
        for position, validation in enumerate(self.spec.get("validations", ())):
            try:
                if evaluate(validation["expression"]) is not True:
                    reason = validation.get("reason", "Invalid")
                    found.append(_Failure(_message(validation, evaluate), reason, position=position))
            except EvaluationError as error:
                found.append(_Failure(str(error), is_error=True, position=position))
        for annotation in self.spec.get("auditAnnotations", ()):
            try:
                value = evaluate(annotation["valueExpression"])
                if isinstance(value, str) and value.strip():
                    key = f"{self.name}/{annotation['key']}"
                    attributes.audit_annotations[key] = value.strip()[:_LONGEST_ANNOTATION]
            except EvaluationError as error:
                found.append(_Failure(str(error), is_error=True, always_denies=True))
        return found


def _message(validation: Object, evaluate: Evaluate) -> str:
    try:
        computed = evaluate(validation["messageExpression"]) if "messageExpression" in validation else ""
    except EvaluationError:
        computed = ""
    computed = computed.strip() if isinstance(computed, str) else ""
    if computed and "\n" not in computed and len(computed.encode()) <= _LONGEST_MESSAGE:
        return computed
    return validation.get("message", "").strip() or f"failed expression: {validation['expression'].strip()}"


class BoundPolicies:
    def __init__(self, context: Context, bindings: list[Object]) -> None:
        self._context = context
        self._policies = Compiled(
            context.informers.late_informer(POLICIES), lambda policies: list(map(_Policy, policies))
        )
        self._bindings = by_policy(bindings)

    async def admit(self, attributes: Attributes) -> None:
        """Every policy runs, even after a denial, so that its warnings are kept. The first denial is the response."""
        if is_exempt(attributes.resource):
            return
        review = Review(self._context, attributes)
        bound = [policy for policy in await self._policies.current() or () if policy.name in self._bindings]
        denials = [denial for policy in bound async for denial in self._denials(review, policy)]
        if denials:
            raise denials[0]

    async def _denials(self, review: Review, policy: _Policy) -> AsyncIterator[ApiError]:
        version = await policy.criteria.match(review)
        if version is None:
            return
        title = f"ValidatingAdmissionPolicy '{policy.name}'"
        if why := policy.misconfiguration(self._context):
            if not policy.fails_open:
                yield _denial(review, title, _Failure(why))
            return
        for binding in self._bindings[policy.name]:
            if not await binding.criteria.match(review):
                continue
            source = f"{title} with binding '{binding.name}'"
            actions = binding.spec.get("validationActions", ())
            async for failure in policy.failures(review, await review.request(version), binding):
                if failure.is_error and policy.fails_open:
                    continue
                if failure.always_denies or "Deny" in actions:
                    yield _denial(review, source, failure)
                elif "Warn" in actions:
                    review.attributes.warnings.append(f"Validation failed for {source}: {failure.message}")
                if "Audit" in actions:
                    audited: Object = {"message": failure.message, "policy": policy.name, "binding": binding.name}
                    audited |= {"expressionIndex": failure.position, "validationActions": actions}
                    # As upstream, only the first failure is recorded.
                    review.attributes.audit_annotations.setdefault(_FAILURE_ANNOTATION, json.encode([audited]).decode())
                    # The message is left out, because it may quote a Secret.
                    where = quote(f"{review.attributes.namespace}/{review.name}".lstrip("/"))
                    log.warning("audit: %s %s failed %s", review.attributes.resource.name, where, source)


def _denial(review: Review, source: str, failure: _Failure) -> ApiError:
    message = f"{source} denied request: {failure.message}"
    error = errors.forbidden(review.attributes.resource, review.name or "Unknown", message, [{"message": message}])
    error.code = REASONS.get(failure.reason, 422)
    error.reason = failure.reason
    return error
