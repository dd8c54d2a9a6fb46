"""Runs MutatingAdmissionPolicies, each where its bindings say. Compare upstream's policy/mutating/dispatcher.go."""

from functools import partial
from typing import NamedTuple

from apiserver.admission.bindings import Binding, Policy, by_policy, is_exempt
from apiserver.admission.compiled import Compiled
from apiserver.admission.evaluation import Evaluation
from apiserver.admission.mutations import mutated
from apiserver.admission.review import Review
from apiserver.apis.shared.admission import MUTATING_POLICIES
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.cel import EvaluationError, OverBudgetError
from apiserver.codec.json import encode_sorted
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.patch import PatchError


class _Invocation(NamedTuple):
    policy: Policy
    binding: Binding
    params: Object | None
    version: Resource

    @property
    def key(self) -> tuple[str, ...]:
        metadata = self.params["metadata"] if self.params else {}
        return (self.policy.name, self.binding.name, metadata.get("namespace", ""), metadata.get("name", ""))


class MutatingPolicies:
    def __init__(self, context: Context, bindings: list[Object]) -> None:
        self._context = context
        informer = context.informers.late_informer(MUTATING_POLICIES)
        self._policies = Compiled(informer, lambda policies: list(map(Policy, policies)))
        self._bindings = by_policy(bindings)

    async def admit(self, attributes: Attributes) -> None:
        if not is_exempt(attributes.resource):
            bound = [policy for policy in await self._policies.current() or () if policy.name in self._bindings]
            await _Round(Review(self._context, attributes)).run(bound, self._bindings)


class _Round:
    """One pass of all policies over one write."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._attributes = review.attributes
        self._failures: list[tuple[str, str]] = []

    async def run(self, policies: list[Policy], bindings: dict[str, list[Binding]]) -> None:
        # What matches is settled before the first change.
        invocations = [each for policy in policies for each in await self._invocations(policy, bindings[policy.name])]
        if invocations:
            await self._invoke_all(invocations)
        if self._failures:
            raise self._denial()

    async def _invocations(self, policy: Policy, bindings: list[Binding]) -> list[_Invocation]:
        version = await policy.criteria.match(self._review)
        if version is None:
            return []
        if why := policy.misconfiguration(self._review.context):
            self._fail(policy, None, why, reason="Forbidden")
            return []
        found = []
        for binding in bindings:
            if await binding.criteria.match(self._review):
                parameters = await binding.parameters(self._review, policy)
                if isinstance(parameters, str):
                    self._fail(policy, binding, parameters, reason="Forbidden")
                else:
                    found += [_Invocation(policy, binding, params, version) for params in parameters]
        return found

    async def _invoke_all(self, invocations: list[_Invocation]) -> None:
        rounds = self._attributes.mutation_rounds()
        reinvocation = rounds.policies
        rounds.begin(reinvocation, self._attributes.new)
        has_mutated = False
        for invocation in invocations:
            if not await self._meets_conditions(invocation):
                continue
            if rounds.is_second and invocation.key not in reinvocation.outdated:
                continue
            before = encode_sorted(self._attributes.new)
            for mutation in invocation.policy.spec.get("mutations", ()) if self._attributes.new else ():
                has_mutated |= await self._mutate(invocation, mutation)
            if encode_sorted(self._attributes.new) != before:
                rounds.note_change(reinvocation)
            if invocation.policy.spec.get("reinvocationPolicy") == "IfNeeded":
                reinvocation.up_to_date.add(invocation.key)
        # As upstream, any mutation makes every policy due for reinvocation, even the last one that ran.
        if has_mutated:
            rounds.note_change(reinvocation)
        rounds.end(reinvocation, self._attributes.new)

    async def _evaluation(self, invocation: _Invocation, request: Object) -> Evaluation:
        namespace = await self._review.namespace_object()
        return Evaluation(self._review, request, await invocation.policy.scope(), invocation.params, namespace)

    async def _meets_conditions(self, invocation: _Invocation) -> bool:
        if "matchConditions" not in invocation.policy.spec:
            return True
        evaluation = await self._evaluation(invocation, await self._review.request(invocation.version))
        matches, trouble = await evaluation.meets(invocation.policy.spec["matchConditions"])
        if trouble:
            self._fail(invocation.policy, invocation.binding, trouble)
        return matches

    async def _mutate(self, invocation: _Invocation, mutation: Object) -> bool:
        """Whether it was applied. A result that cannot be decoded fails the write, whatever the failurePolicy."""
        version = invocation.version
        attributes = self._attributes
        kind = version.subresources[attributes.subresource] if attributes.subresource else version
        request = await self._review.request(version)
        evaluation = await self._evaluation(invocation, request)
        try:
            changed = await evaluation.run(partial(mutated, request["object"], kind.schema, mutation), patches=True)
        except (EvaluationError, OverBudgetError, PatchError) as error:
            self._fail(invocation.policy, invocation.binding, str(error))
            return False
        result = await attributes.versions.decode(changed, version, errors.internal, strict=not version.is_custom)
        attributes.new = await attributes.versions.convert(result, version, attributes.resource)
        return True

    def _fail(self, policy: Policy, binding: Binding | None, why: str, *, reason: str = "Invalid") -> None:
        if not policy.fails_open:
            source = f"'{policy.name}' with binding '{binding.name}'" if binding else f'"{policy.name}"'
            self._failures.append((reason, f"policy {source} denied request: {why}"))

    def _denial(self) -> ApiError:
        causes = [{"message": message} for _, message in self._failures]
        denial = errors.forbidden(self._attributes.resource, self._review.name or "Unknown", "", causes)
        denial.reason, denial.message = self._failures[0]
        return denial
