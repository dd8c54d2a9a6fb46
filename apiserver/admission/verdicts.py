"""Reads the AdmissionReview with which a webhook answers."""

import base64

import msgspec

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.normalise import normalise
from apiserver.catalog.scalars import MismatchError
from apiserver.client.outbound import CallError
from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote


class Verdict(msgspec.Struct, rename="camel"):
    uid: str | None = None
    allowed: bool | None = None
    status: Object | None = None
    encoded_patch: str | None = msgspec.field(default=None, name="patch")
    patch_type: str | None = None
    warnings: list[str | None] | None = None
    audit_annotations: dict[str, str | None] | None = None

    @property
    def patch(self) -> bytes:
        """Raises CallError."""
        # Go passes over line breaks, which the base64 of Ruby and of the shell puts in.
        text = (self.encoded_patch or "").replace("\n", "").replace("\r", "")
        try:
            return base64.b64decode(text, validate=True)
        except ValueError:
            raise CallError("response.patch is not base64") from None

    def refusal(self, webhook: str) -> ApiError:
        status = self.status or {}
        why = status.get("message") or status.get("reason")
        message = f"admission webhook {quote(webhook)} denied the request" + (
            f": {why}" if why else " without explanation"
        )
        code = status.get("code", 0)
        return ApiError(code if 400 <= code <= 999 else 400, status.get("reason", ""), message, status.get("details"))

    def operations(self) -> list[Object]:
        """Raises CallError."""
        try:
            operations = json.decode(self.patch) if self.patch else None
        except DecodeError:
            raise CallError("response.patch is not JSON") from None
        if operations is None:
            return []
        if not isinstance(operations, list) or not all(isinstance(operation, dict) for operation in operations):
            raise CallError("response.patch is not a JSON patch")
        if operations and self.patch_type != "JSONPatch":
            raise CallError("response.patchType must be JSONPatch")
        return operations


def read_verdict(answer: Object, sent: Object, *, may_patch: bool) -> Verdict:
    """Raises CallError for an answer that does not fit the review that was sent."""
    try:
        verdict = msgspec.convert(answer.get("response"), Verdict)
        verdict.status = verdict.status and normalise(schema_named("meta.v1.Status"), verdict.status)
    except msgspec.ValidationError as error:
        raise CallError(f"the answer has no valid response: {error}") from None
    except MismatchError:
        raise CallError("response.status is not a Status") from None
    # The beta version asks for nothing more.
    if sent["apiVersion"].endswith("beta1"):
        verdict.patch_type = "JSONPatch"
    elif (answer.get("apiVersion"), answer.get("kind")) != (sent["apiVersion"], sent["kind"]):
        raise CallError(f"the answer must be an AdmissionReview of {sent['apiVersion']}")
    elif verdict.uid != sent["request"]["uid"]:
        raise CallError("response.uid is not that of the request")
    elif bool(verdict.patch) != (verdict.patch_type is not None):
        raise CallError("response.patch and response.patchType go together")
    elif verdict.patch and not may_patch:
        raise CallError("a validating webhook may not return a patch")
    return verdict
