"""Asks another server, with a SubjectAccessReview. Follows k8s.io/apiserver's plugin/pkg/authorizer/webhook."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import msgspec

from apiserver.auth.authorizers.configuration import Webhook
from apiserver.auth.authorizers.decisions import Decision
from apiserver.auth.authorizers.reviews import condition_program, review_spec
from apiserver.auth.webhook_kubeconfig import read_destination
from apiserver.cel import EvaluationError, OverBudgetError
from apiserver.client.outbound import CallError, Outbound
from apiserver.clock import Clock
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User

log = logging.getLogger(__name__)
# Upstream's pauses between its five attempts, and the statuses after which it tries again.
PAUSES = (0.5, 0.75, 1.125, 1.7)
_RETRIED_STATUSES = (429, 500, 504)
_REMEMBERED_ANSWERS = 8192
# A larger review is not cached. The caller chooses most of its content, and must not be able to fill the memory.
_LONGEST_REMEMBERED = 10_000


class _Status(msgspec.Struct, frozen=True):
    allowed: bool | None = None
    denied: bool | None = None
    reason: str | None = None


class WebhookAuthorizer:
    def __init__(self, settings: Webhook, clock: Clock, outbound: Outbound) -> None:
        """Raises StartupError."""
        self._settings = settings
        self._clock = clock
        self._outbound = outbound
        self._destination = read_destination(Path(settings.connection_info.kube_config_file))
        # By the review that was sent: when the answer expires, and the answer. Oldest first.
        self._answers: dict[bytes, tuple[float, _Status]] = {}

    async def authorize(self, user: User, info: RequestInfo) -> Decision:
        spec = review_spec(user, info)
        try:
            if not self._matches(spec):
                return Decision()
            status = await self._answer_to(self._encoded(spec))
        except (CallError, EvaluationError) as error:
            log.warning("the authorization webhook failed: %s", error)
            return Decision(denied=self._settings.failure_policy == "Deny", error=str(error))
        reason = status.reason or ""
        if status.allowed and status.denied:
            return Decision(denied=True, reason=reason, error="the webhook both allowed and denied the request")
        return Decision(bool(status.allowed), bool(status.denied), reason)

    def _matches(self, spec: Object) -> bool:
        """A match condition that is false takes precedence over one that fails. Raises EvaluationError."""
        failures = []
        for condition in self._settings.match_conditions:
            try:
                if condition_program(condition.expression).evaluate({"request": spec}) is not True:
                    return False
            except (EvaluationError, OverBudgetError) as error:
                failures.append(f"expression {quote(condition.expression)} resulted in error: {error}")
        if failures:
            raise EvaluationError("; ".join(failures))
        return True

    def _encoded(self, spec: Object) -> bytes:
        version = self._settings.subject_access_review_version
        sent = {**_without_empty({**spec, "extra": None}), **({"extra": spec["extra"]} if spec["extra"] else {})}
        if version == "v1beta1" and "groups" in sent:
            sent["group"] = sent.pop("groups")
        head = {"kind": "SubjectAccessReview", "apiVersion": f"authorization.k8s.io/{version}", "metadata": {}}
        return json.encode({**head, "spec": sent, "status": {"allowed": False}})

    async def _answer_to(self, review: bytes) -> _Status:
        if (known := self._answers.get(review)) and self._clock.now() < known[0]:
            return known[1]
        answer = await self._call(review)
        try:
            status = msgspec.convert(answer.get("status") or {}, _Status)
        except msgspec.ValidationError as error:
            raise CallError(f"the answer from {self._destination.url} has a bad status: {error}") from None
        seconds = self._settings.seconds_remembered(allowed=bool(status.allowed))
        if seconds and len(review) < _LONGEST_REMEMBERED:
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                del self._answers[next(iter(self._answers))]
            self._answers[review] = self._clock.now() + seconds, status
        return status

    async def _call(self, review: bytes) -> Object:
        timeout = self._settings.timeout_seconds
        for pause in PAUSES:
            try:
                return await self._outbound.post_to(self._destination, review, timeout)
            except CallError as error:
                if error.status not in _RETRIED_STATUSES:
                    raise
            await asyncio.sleep(pause)
        return await self._outbound.post_to(self._destination, review, timeout)


def _without_empty(value: Any) -> Any:
    """As Go's omitempty."""
    if isinstance(value, dict):
        return {key: _without_empty(item) for key, item in value.items() if item}
    return [_without_empty(item) for item in value] if isinstance(value, list) else value
