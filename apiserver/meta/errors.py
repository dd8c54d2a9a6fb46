"""Failures as clients see them: each one is a Status."""

from itertools import islice
from typing import Protocol

from apiserver.meta import Object
from apiserver.meta.problems import MOST_PROBLEMS, Problems, quote


class Named(Protocol):
    """The resource that an error is about."""

    @property
    def group(self) -> str: ...
    @property
    def plural(self) -> str: ...


class ApiError(Exception):
    def __init__(self, code: int, reason: str, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.message = message
        self.details = details
        self.metadata: Object = {}

    @property
    def retry_after(self) -> int:
        return int((self.details or {}).get("retryAfterSeconds", 0))

    def status(self) -> Object:
        status: Object = {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": self.metadata,
            "status": "Failure",
        }
        status["message"] = self.message
        if self.reason:
            status["reason"] = self.reason
        if self.details is not None:
            status["details"] = self.details
        status["code"] = self.code
        return status


def success(details: Object | None = None, code: int = 0) -> Object:
    extra = {key: value for key, value in (("details", details), ("code", code)) if value}
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", **extra}


def identify(group: str, kind: str, name: str) -> Object:
    return {key: value for key, value in (("name", name), ("group", group), ("kind", kind)) if value}


def _about(resource: Named, name: str, code: int, reason: str, before: str, after: str) -> ApiError:
    subject = f"{resource.plural}.{resource.group}".rstrip(".") + (f" {quote(name)}" if name else "")
    return ApiError(code, reason, before + subject + after, identify(resource.group, resource.plural, name))


def not_found(resource: Named, name: str) -> ApiError:
    return _about(resource, name, 404, "NotFound", "", " not found")


def already_exists(resource: Named, name: str, *, terminating: bool = False) -> ApiError:
    before = "object is being deleted: " if terminating else ""
    return _about(resource, name, 409, "AlreadyExists", before, " already exists")


def conflict(resource: Named, name: str, why: str) -> ApiError:
    return _about(resource, name, 409, "Conflict", "Operation cannot be fulfilled on ", f": {why}")


def modified(resource: Named, name: str) -> ApiError:
    why = "the object has been modified; please apply your changes to the latest version and try again"
    return conflict(resource, name, why)


def forbidden(resource: Named, name: str, why: str, causes: list[Object] | None = None) -> ApiError:
    error = _about(resource, name, 403, "Forbidden", "", f" is forbidden: {why}")
    if causes:
        error.details = {**(error.details or {}), "causes": causes}
    return error


def invalid(group: str, kind: str, name: str, problems: Problems) -> ApiError:
    causes = [{"reason": p.reason, "message": p.message, "field": p.field} for p in islice(problems, MOST_PROBLEMS)]
    lines = list(dict.fromkeys(f"{cause['field']}: {cause['message']}" for cause in causes))
    summary = lines[0] if len(lines) == 1 else f"[{', '.join(lines)}]"
    message = f"{f'{kind}.{group}'.rstrip('.')} {quote(name)} is invalid: {summary}"
    return ApiError(422, "Invalid", message, {**identify(group, kind, name), "causes": causes})


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BadRequest", message)


def unauthorized() -> ApiError:
    return ApiError(401, "Unauthorized", "Unauthorized")


def no_such_path() -> ApiError:
    return ApiError(404, "NotFound", "the server could not find the requested resource", {})


def method_not_allowed() -> ApiError:
    return ApiError(405, "MethodNotAllowed", "the server does not allow this method on the requested resource", {})


def not_acceptable(message: str, details: Object | None = None) -> ApiError:
    return ApiError(406, "NotAcceptable", message, details)


def expired(message: str) -> ApiError:
    return ApiError(410, "Expired", message)


def too_large(message: str) -> ApiError:
    return ApiError(413, "RequestEntityTooLarge", f"Request entity too large: {message}")


def unsupported_media_type(message: str, details: Object | None = None) -> ApiError:
    return ApiError(415, "UnsupportedMediaType", message, details)


def too_many_requests(message: str, retry_after: int) -> ApiError:
    return ApiError(429, "TooManyRequests", message, {"retryAfterSeconds": retry_after})


def throttled(retry_after: int = 1) -> ApiError:
    return too_many_requests("Too many requests, please try again later.", retry_after)


def internal(message: str) -> ApiError:
    return ApiError(500, "InternalError", f"Internal error occurred: {message}", {"causes": [{"message": message}]})


def unavailable(message: str) -> ApiError:
    return ApiError(503, "ServiceUnavailable", message)


def timeout(message: str) -> ApiError:
    return ApiError(504, "Timeout", f"Timeout: {message}", {})


def version_too_large(wanted: int, current: int) -> ApiError:
    error = timeout(f"Too large resource version: {wanted}, current: {current}")
    cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
    error.details = {"causes": [cause], "retryAfterSeconds": 1}
    return error
