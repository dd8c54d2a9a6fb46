"""Calls admission webhooks: the mutating ones in turn, and the validating ones all at once."""

import asyncio
import logging
import uuid
from functools import lru_cache, partial

from apiserver.admission.criteria import Criteria
from apiserver.admission.review import Action, Review, action_of
from apiserver.admission.verdicts import read_verdict
from apiserver.apis.shared.admission import REVIEW_GROUPS, REVIEW_VERSIONS
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.client.outbound import CallError
from apiserver.codec import json
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.patch import PatchError
from apiserver.patch.json_patch import json_patch

log = logging.getLogger(__name__)
# No webhook sees these, so that a broken one can always be removed.
_EXEMPT_GROUP = "admissionregistration.k8s.io"
# Each call holds a copy of the object, and a connection.
_MOST_AT_ONCE = 32
_MOST_OPERATIONS_ON_THE_LOOP = 1000
_ACTIONS_REMEMBERED = 1024


class Webhook:
    def __init__(self, configuration: str, stated: Object) -> None:
        self.name = stated["name"]
        self.key = (configuration, stated["name"])
        self._stated = stated
        self.is_reinvoked = stated.get("reinvocationPolicy") == "IfNeeded"
        self._fails_open = stated["failurePolicy"] == "Ignore"
        self.criteria = Criteria(stated, stated.get("rules", ()))
        versions = stated["admissionReviewVersions"] or ()
        self._review_version = next((version for version in versions if version in REVIEW_VERSIONS), "v1")

    async def match(self, review: Review) -> Resource | None:
        """The version in which this webhook is to see the write, if it is to see it at all."""
        version = await self.criteria.match(review)
        if version is None or "matchConditions" not in self._stated:
            return version
        from apiserver.admission.evaluation import Evaluation

        evaluation = Evaluation(review, await review.request(version))
        matches, trouble = await evaluation.meets(self._stated["matchConditions"])
        if trouble and not self._fails_open:
            raise errors.forbidden(review.attributes.resource, review.name, trouble)
        return version if matches else None

    async def call(self, review: Review, request: Object, *, may_patch: bool) -> list[Object]:
        """The patch that the webhook asks for. Raises ApiError if it denies, or fails under `failurePolicy: Fail`."""
        sent = {
            "kind": "AdmissionReview",
            "apiVersion": f"admission.k8s.io/{self._review_version}",
            "request": {"uid": str(uuid.uuid4()), **request},
        }
        try:
            answer = await review.context.outbound.post(
                self._stated["clientConfig"], sent, self._stated["timeoutSeconds"]
            )
            verdict = read_verdict(answer, sent, may_patch=may_patch)
            review.attributes.warnings += [text for text in verdict.warnings or () if text and text.isprintable()]
            for key, value in (verdict.audit_annotations or {}).items():
                review.attributes.audit_annotations[f"{self.name}/{key}"] = value or ""
            if not verdict.allowed:
                raise verdict.refusal(self.name)
            return verdict.operations() if may_patch else []
        except CallError as error:
            message = f"failed calling webhook {quote(self.name)}: {error}"
            if not self._fails_open:
                raise errors.internal(message) from None
            log.warning("%s; its failurePolicy is Ignore", message)
            return []


class _Webhooks:
    def __init__(self, context: Context, configurations: list[Object]) -> None:
        self._context = context
        self._all = [Webhook(c["metadata"]["name"], stated) for c in configurations for stated in c.get("webhooks", ())]
        # An operator may bring dozens of webhooks, of which one or two concern a write.
        self._eligible = lru_cache(maxsize=_ACTIONS_REMEMBERED)(self._find_eligible)

    def _find_eligible(self, group: str, action: Action) -> list[Webhook]:
        is_exempt_review = group in REVIEW_GROUPS and self._context.release.has(
            "ExcludeAdmissionWebhookVirtualResources"
        )
        if group == _EXEMPT_GROUP or is_exempt_review:
            return []
        return [webhook for webhook in self._all if webhook.criteria.may_match(action)]


class ValidatingWebhooks(_Webhooks):
    async def admit(self, attributes: Attributes) -> None:
        if not (eligible := self._eligible(attributes.resource.group, action_of(attributes))):
            return
        review = Review(self._context, attributes)
        matched = [(webhook, version) for webhook in eligible if (version := await webhook.match(review))]
        requests = [(webhook, await review.request(version)) for webhook, version in matched]
        if len(requests) < 2:
            # A task for a single call would only cost turns of the event loop.
            for webhook, request in requests:
                await webhook.call(review, request, may_patch=False)
            return
        seats = asyncio.Semaphore(_MOST_AT_ONCE)

        async def call(webhook: Webhook, request: Object) -> None:
            async with seats:
                await webhook.call(review, request, may_patch=False)

        calls = [call(webhook, request) for webhook, request in requests]
        # Every call is awaited, so that its warnings are kept.
        # The first denial, in the webhooks' order, is the response.
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


class MutatingWebhooks(_Webhooks):
    async def admit(self, attributes: Attributes) -> None:
        if not (eligible := self._eligible(attributes.resource.group, action_of(attributes))):
            return
        review = Review(self._context, attributes)
        rounds = attributes.mutation_rounds()
        reinvocation = rounds.webhooks
        rounds.begin(reinvocation, attributes.new)
        for webhook in eligible:
            if rounds.is_second and webhook.key not in reinvocation.outdated:
                continue
            version = await webhook.match(review)
            if version is None:
                continue
            request = await review.request(version)
            operations = await webhook.call(review, request, may_patch=True)
            if operations and await _apply(review, version, request["object"], operations, webhook.name):
                rounds.note_change(reinvocation)
            if webhook.is_reinvoked:
                reinvocation.up_to_date.add(webhook.key)
        rounds.end(reinvocation, attributes.new)


async def _apply(review: Review, version: Resource, shown: Object | None, operations: list[Object], name: str) -> bool:
    """Whether the patch changed anything. One that does not apply fails the write, whatever the failurePolicy."""

    def failure(why: str) -> ApiError:
        return errors.internal(f"the patch from admission webhook {quote(name)} cannot be applied: {why}")

    if shown is None:
        raise failure("this operation has no object to change")
    try:
        work = partial(json_patch, json.deep_copy(shown), operations)
        patched = await asyncio.to_thread(work) if len(operations) > _MOST_OPERATIONS_ON_THE_LOOP else work()
    except PatchError as error:
        raise failure(str(error)) from None
    versions = review.attributes.versions
    result = await versions.decode(patched, version, failure)
    if json.is_same(result, shown):
        return False
    review.attributes.new = await versions.convert(result, version, review.attributes.resource)
    return True
