"""An audit.k8s.io/v1 Policy: its file, and the rule that a request falls under."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from apiserver.codec import DecodeError, saved_files
from apiserver.config import StartupError
from apiserver.meta.names import dns_subdomain
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User

log = logging.getLogger(__name__)
Level = Literal["None", "Metadata", "Request", "RequestResponse"]
Stage = Literal["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]


class GroupResources(msgspec.Struct, rename="camel"):
    group: str = ""
    resources: list[str] = []
    resource_names: list[str] = []

    def covers(self, info: RequestInfo) -> bool:
        if self.group != info.group or (self.resource_names and info.name not in self.resource_names):
            return False
        spellings = {"*", f"{info.resource}/*"}
        if info.subresource:
            spellings |= {f"*/{info.subresource}", f"{info.resource}/{info.subresource}"}
        else:
            spellings.add(info.resource)
        return not self.resources or not spellings.isdisjoint(self.resources)


class Rule(msgspec.Struct, rename="camel"):
    """One rule of the policy. A list that is empty matches everything."""

    level: Level
    users: list[str] = []
    user_groups: list[str] = []
    verbs: list[str] = []
    resources: list[GroupResources] = []
    namespaces: list[str] = []
    urls: list[str] = msgspec.field(default_factory=list, name="nonResourceURLs")
    omit_stages: list[Stage] = []
    omit_managed_fields: bool | None = None

    def matches(self, user: User, info: RequestInfo) -> bool:
        if self.users and user.name not in self.users:
            return False
        if self.user_groups and set(self.user_groups).isdisjoint(user.groups):
            return False
        if self.verbs and info.verb not in self.verbs:
            return False
        if self.namespaces or self.resources:
            return bool(info.resource) and self._covers_resource(info)
        if self.urls:
            return not info.resource and any(_covers_path(url, info.path) for url in self.urls)
        return True

    def _covers_resource(self, info: RequestInfo) -> bool:
        if self.namespaces and info.namespace not in self.namespaces:
            return False
        return not self.resources or any(each.covers(info) for each in self.resources)


def _covers_path(url: str, path: str) -> bool:
    return path.startswith(url[:-1]) if url.endswith("*") else path == url


class Policy(msgspec.Struct, rename="camel"):
    api_version: Literal["audit.k8s.io/v1"]
    kind: Literal["Policy"]
    rules: Annotated[list[Rule], msgspec.Meta(min_length=1)]
    metadata: Any = None
    omit_stages: list[Stage] = []
    omit_managed_fields: bool = False

    def __post_init__(self) -> None:
        for rule in self.rules:
            rule.omit_stages += self.omit_stages
            if rule.omit_managed_fields is None:
                rule.omit_managed_fields = self.omit_managed_fields

    def rule_for(self, user: User, info: RequestInfo) -> Rule | None:
        """The first that matches. None if the request is not to be recorded."""
        rule = next((each for each in self.rules if each.matches(user, info)), None)
        return rule if rule and rule.level != "None" else None


def read_policy(path: Path) -> Policy:
    """Raises StartupError."""
    repeated: list[str] = []
    try:
        documents = saved_files.documents(path.read_bytes(), repeated)
        if len(documents) != 1:
            raise ValueError(f"it must hold one document, not {len(documents)}")
        stated = saved_files.without_nulls(documents[0])
        policy = msgspec.convert(stated, Policy)
        for number, rule in enumerate(policy.rules):
            for problem in _problems(rule):
                raise ValueError(f"rules[{number}]: {problem}")
    except (OSError, ValueError, DecodeError, msgspec.ValidationError) as error:
        raise StartupError(f"cannot use the audit policy {path}: {error}") from None
    # Upstream starts in spite of these mistakes, so a policy that works there must work here.
    for key in repeated:
        log.warning("the audit policy %s has the key %r twice, and only the last counts", path, key)
    for field in _unknown_fields(stated, msgspec.to_builtins(policy), ""):
        log.warning("the audit policy %s has the unknown field %r", path, field)
    return policy


def _problems(rule: Rule) -> Iterator[str]:
    if rule.urls and (rule.resources or rule.namespaces):
        yield "nonResourceURLs cannot go with resources or namespaces"
    for url in rule.urls:
        if url != "*" and (not url.startswith("/") or "*" in url[:-1]):
            yield f"the nonResourceURL {url!r} must begin with '/', and may have '*' only at its end"
    for each in rule.resources:
        if each.group and list(dns_subdomain(each.group)):
            yield f"{each.group!r} is not the name of an API group"
        if each.resource_names and not each.resources:
            yield "resourceNames need at least one resource"


def _unknown_fields(stated: Any, read: Any, path: str) -> Iterator[str]:
    if isinstance(stated, list):
        for number, (item, read_item) in enumerate(zip(stated, read, strict=False)):
            yield from _unknown_fields(item, read_item, f"{path}[{number}]")
    elif isinstance(stated, dict):
        for key, item in stated.items():
            field = f"{path}.{key}".lstrip(".")
            yield from _unknown_fields(item, read[key], field) if key in read else [field]
