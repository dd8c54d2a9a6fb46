"""One request's audit.k8s.io/v1 Event, which is written again at each stage with what is known by then."""

import ipaddress
from contextlib import suppress
from typing import Any

import msgspec

from apiserver.audit.policy import Rule, Stage
from apiserver.audit.requests import AuditedRequest, AuditNotes
from apiserver.auth.identities import user_info
from apiserver.codec import DecodeError, json, yaml
from apiserver.meta import Object
from apiserver.meta.times import micro_timestamp
from apiserver.registry.client import as_object

_LONGEST_USER_AGENT = 1024
_MOST_SOURCES = 100
_STATUS_FIELDS = ("metadata", "status", "message", "reason", "details")
_REFERENCE_FIELDS = ("namespace", "name", "uid", "resourceVersion")


class Event:
    def __init__(self, request: AuditedRequest, rule: Rule, audit_id: str, received: float) -> None:
        self.rule = rule
        self.notes = AuditNotes()
        self._request = request
        self._received = micro_timestamp(received)
        self._audit_id = audit_id
        # Taken now, before impersonation replaces it.
        self._user = user_info(request.user)
        self._status: Object | None = None
        self._objects: Object = {}

    def note_status(self, code: int) -> None:
        answer = self.notes.answer
        self._status = {"metadata": {}}
        if isinstance(answer, dict) and (answer.get("kind"), answer.get("apiVersion")) == ("Status", "v1"):
            self._status |= {key: answer[key] for key in _STATUS_FIELDS if key in answer}
        self._status["code"] = code

    def encode_objects(self) -> None:
        """Encodes the request and response objects that the level asks for. It is safe to call in a thread."""
        if self.rule.level != "Metadata" and (sent := self._request_object()) is not None:
            self._objects["requestObject"] = self._encoded(sent)
        if self.rule.level == "RequestResponse" and self.notes.answer is not None:
            answer = as_object(self.notes.answer)
            if self.notes.items is not None:
                answer = {**answer, "items": [self._encoded(record.decode()) for record in self.notes.items]}
            self._objects["responseObject"] = self._encoded(answer)

    def at(self, stage: Stage, now: float) -> Object:
        request = self._request
        agent = request.headers.get("user-agent", "")
        if len(agent) > _LONGEST_USER_AGENT:
            agent = agent[:_LONGEST_USER_AGENT] + "...TRUNCATED"
        optional = {
            "impersonatedUser": self.notes.impersonated and user_info(self.notes.impersonated),
            "authenticationMetadata": _without_empty({"impersonationConstraint": self.notes.impersonation_constraint}),
            "sourceIPs": _source_addresses(request),
            "userAgent": agent,
            "objectRef": self._reference(),
            "responseStatus": self._status,
        }
        annotations = self.notes.annotations | (request.call.audit_annotations if request.call else {})
        return {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": self.rule.level,
            "auditID": self._audit_id,
            "stage": stage,
            "requestURI": request.target,
            "verb": request.info.verb,
            "user": self._user,
            **_without_empty(optional),
            **self._objects,
            "requestReceivedTimestamp": self._received,
            "stageTimestamp": self._received if stage == "RequestReceived" else micro_timestamp(now),
            **_without_empty({"annotations": annotations}),
        }

    def _reference(self) -> Object | None:
        """What the URL leaves open, such as a new object's name, comes from the body."""
        info = self._request.info
        if not info.resource:
            return None
        named = {field: self.notes.sent_metadata.get(field) for field in _REFERENCE_FIELDS}
        named |= _without_empty({"namespace": info.namespace, "name": info.name})
        where = {"apiGroup": info.group, "apiVersion": info.version, "subresource": info.subresource}
        return _without_empty({"resource": info.resource, **named, **where})

    def _request_object(self) -> Any:
        if self.notes.sent:
            return msgspec.json.decode(self.notes.sent)
        if self._request.info.verb != "patch" or not self._request.body:
            return None
        with suppress(DecodeError):
            return json.decode(self._request.body)
        with suppress(DecodeError):
            return yaml.decode(self._request.body)
        return None

    def _encoded(self, obj: Any) -> msgspec.Raw:
        if self.rule.omit_managed_fields and isinstance(obj, dict) and isinstance(obj.get("metadata"), dict):
            metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
            obj = {**obj, "metadata": metadata}
        return msgspec.Raw(json.encode(obj))


def _without_empty(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value}


def _source_addresses(request: AuditedRequest) -> list[str]:
    """`sourceIPs`: those that the forwarding headers claim, and last the connection's peer, which alone is certain."""
    addresses: list[str] = []
    for text in request.headers.get("x-forwarded-for", "").split(",")[:_MOST_SOURCES]:
        with suppress(ValueError):
            addresses.append(str(ipaddress.ip_address(text.strip())))
    with suppress(ValueError):
        real = str(ipaddress.ip_address(request.headers.get("x-real-ip", "")))
        if real not in addresses:
            addresses.append(real)
    if request.remote_address and addresses[-1:] != [request.remote_address]:
        addresses.append(request.remote_address)
    return addresses


def legacy_line(event: Object) -> str:
    """The format `legacy`: a line of quoted fields."""
    impersonated = event.get("impersonatedUser", {})
    fields = {
        "id": event["auditID"],
        "stage": event["stage"],
        "ip": event.get("sourceIPs", ["<unknown>"])[0],
        "method": event["verb"],
        "user": event["user"].get("username", "<none>"),
        "groups": ",".join(map(_quoted, event["user"].get("groups", ()))) or "<none>",
        "as": impersonated.get("username", "<self>"),
        "asgroups": ",".join(map(_quoted, impersonated.get("groups", ()))) or "<lookup>",
        "user-agent": event.get("userAgent", ""),
        "namespace": event.get("objectRef", {}).get("namespace", "<none>"),
        "uri": event["requestURI"],
        "response": str(event.get("responseStatus", {}).get("code", "<deferred>")),
    }
    listed = " ".join(f"{name}={_quoted(value)}" for name, value in fields.items())
    return f"{event['requestReceivedTimestamp']} AUDIT: {listed}"


def _quoted(text: str) -> str:
    return json.encode(text).decode()
