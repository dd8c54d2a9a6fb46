"""PodSecurity: enforces the level in a namespace's labels on pods, and warns of workloads that would violate it."""

import asyncio
import re
from typing import NamedTuple

from apiserver.admission.namespaces import Namespaces
from apiserver.admission.plugin import Plugin
from apiserver.admission.pod_standards import violations
from apiserver.admission.refusal import refusal
from apiserver.apis.shared.pod.spec import containers
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.problems import Problem, invalid, quote

_PREFIX = "pod-security.kubernetes.io/"
_MODES = ("enforce", "audit", "warn")
_LEVELS = ("privileged", "baseline", "restricted")
_is_version = re.compile(r"latest|v1\.(?:0|[1-9][0-9]{0,17})").fullmatch
_TEMPLATE_PATHS = {"podtemplates": ("template",), "cronjobs.batch": ("spec", "jobTemplate", "spec", "template")}
# Raising a namespace's level looks at no more of its pods than this.
_MOST_PODS_REVIEWED = 3000


class _Policy(NamedTuple):
    level: str
    version: str
    # The server's own minor version. It knows no later standard.
    newest: int

    def __str__(self) -> str:
        return f'"{self.level}:{self.version}"'

    @property
    def strictness(self) -> int:
        return _LEVELS.index(self.level)

    def violations(self, holder: Object) -> dict[str, str]:
        if not self.strictness:
            return {}
        named = self.newest if self.version == "latest" else int(self.version[3:])
        return violations(holder, self.level, min(named, self.newest))

    def verdict(self, holder: Object) -> str:
        found = ", ".join(f"{reason} ({details})" for reason, details in self.violations(holder).items())
        return found and f"PodSecurity {self}: {found}"


def _labels(namespace: Object | None) -> dict[str, str]:
    """Those that concern pod security, without their prefix."""
    labels = at(namespace, "metadata", "labels") or {}
    return {key.removeprefix(_PREFIX): text for key, text in labels.items() if key.startswith(_PREFIX)}


def _policy(labels: dict[str, str], mode: str, newest: int) -> _Policy:
    """Enforcing a level also warns of it. A level that cannot be read is enforced as the strictest."""
    level = labels.get(mode, "privileged")
    version = labels.get(f"{mode}-version", "latest")
    if mode == "warn" and mode not in labels and labels.get("enforce") in _LEVELS:
        level = labels["enforce"]
        version = labels.get("warn-version", labels.get("enforce-version", "latest"))
    if level not in _LEVELS:
        level = "restricted" if mode == "enforce" else "privileged"
    return _Policy(level, version if _is_version(version) else "latest", newest)


def _label_problems(labels: dict[str, str]) -> list[Problem]:
    problems = []
    for mode in _MODES:
        if labels.get(mode, "privileged") not in _LEVELS:
            problems.append((mode, f"must be one of {', '.join(_LEVELS)}"))
        if not _is_version(labels.get(f"{mode}-version", "latest")):
            problems.append((f"{mode}-version", 'must be "latest" or "v1.x"'))
    return [invalid(f"metadata.labels[{_PREFIX}{key}]", labels[key], why) for key, why in problems]


def _changes_images(spec: Object, old: Object) -> bool:
    return spec != old and [c.get("image") for c in containers(spec)] != [c.get("image") for c in containers(old)]


class PodSecurity(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._namespaces = Namespaces(context)

    async def validate(self, attributes: Attributes) -> None:
        obj = attributes.new
        resource = attributes.resource.name
        if not obj or attributes.subresource not in ("", "ephemeralcontainers"):
            return
        if resource == "namespaces":
            await self._review_namespace(attributes)
            return
        # A pod that is already there may have its labels or finalizers changed, whatever the level now is.
        if resource == "pods" and attributes.old and not _changes_images(obj["spec"], attributes.old["spec"]):
            return
        labels = _labels(await self._namespaces.find(attributes.namespace))
        if not labels:
            return
        enforced, audited, warned = (_policy(labels, mode, self.context.release.minor) for mode in _MODES)
        if resource == "pods":
            attributes.audit_annotations[_PREFIX + "enforce-policy"] = f"{enforced.level}:{enforced.version}"
        if resource == "pods" and (verdict := await attributes.compute(enforced.verdict, obj)):
            raise refusal(attributes, f"violates {verdict}")
        holder = obj if resource == "pods" else at(obj, *_TEMPLATE_PATHS.get(resource, ("spec", "template")))
        if holder and (verdict := await attributes.compute(warned.verdict, holder)):
            attributes.warnings.append(f"would violate {verdict}")
        if holder and (verdict := await attributes.compute(audited.verdict, holder)):
            attributes.audit_annotations[_PREFIX + "audit-violations"] = f"would violate {verdict}"

    async def _review_namespace(self, attributes: Attributes) -> None:
        labels = _labels(attributes.new)
        before = _labels(attributes.old)
        if (problems := _label_problems(labels)) and problems != _label_problems(before):
            raise errors.invalid("", "Namespace", attributes.name, problems)
        policy, old = (_policy(each, "enforce", self.context.release.minor) for each in (labels, before))
        is_no_stricter = policy.version == old.version and policy.strictness <= old.strictness
        if not attributes.old or not policy.strictness or is_no_stricter:
            return
        pods = await self.context.client.select("pods", attributes.name)
        offenders = await asyncio.to_thread(_offenders, policy, pods[:_MOST_PODS_REVIEWED]) if pods else {}
        warnings = attributes.warnings
        if len(pods) > _MOST_PODS_REVIEWED:
            warnings.append(f"the new level was checked against only {_MOST_PODS_REVIEWED} of {len(pods)} pods")
        if offenders:
            where = f"in namespace {quote(attributes.name)}"
            warnings.append(f"existing pods {where} violate the new PodSecurity enforce level {policy}")
        warnings += sorted(f"{_some_of(names)}: {reasons}" for reasons, names in offenders.items())


def _offenders(policy: _Policy, pods: list[Object]) -> dict[str, list[str]]:
    """The names of the pods that violate a policy, by their reasons."""
    offenders: dict[str, list[str]] = {}
    for pod in pods:
        if reasons := ", ".join(policy.violations(pod)):
            offenders.setdefault(reasons, []).append(pod["metadata"]["name"])
    return offenders


def _some_of(names: list[str]) -> str:
    others = len(names) - 1
    if not others:
        return names[0]
    return f"{min(names)} (and {others} other {'pod' if others == 1 else 'pods'})"
