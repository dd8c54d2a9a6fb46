"""The rules of one version of a custom resource."""

from collections.abc import Callable, Iterable

from apiserver.cel.budget import metered
from apiserver.codec import json
from apiserver.crds.resources.columns import printer_columns, selectable_field
from apiserver.crds.resources.conversion import convert
from apiserver.crds.resources.resources import CustomResource
from apiserver.crds.resources.subresources import CustomScale, CustomStatus
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.meta.metadata import FOREGROUND, ORPHAN
from apiserver.meta.problems import Problem, invalid, quote
from apiserver.registry.calls import Attempt, Call
from apiserver.registry.strategy import Context, Finish, Strategy

# What upstream gives as the field of a problem with the object as a whole.
_WHOLE_OBJECT = "<nil>"
_MOST_WARNINGS = 100


class CustomResourceStrategy(Strategy):
    resource: CustomResource
    updates_unconditionally = False
    demands_qualified_finalizers = False
    restores_own_values = True

    def __init__(self, resource: CustomResource, context: Context) -> None:
        super().__init__(resource, context)
        self._family, declared = resource.family, resource.declared
        self._scale = CustomScale(paths) if (paths := declared.subresources.get("scale")) else None
        self.subresources = {"status": CustomStatus(), **({"scale": self._scale} if self._scale else {})}
        self.columns = printer_columns(declared.additional_printer_columns)
        versions = self._family.definition.spec.versions if resource is self._family.stored else [declared]
        selectable = [each["jsonPath"] for version in versions for each in version.selectable_fields]
        self.selectable_fields = {path[1:]: selectable_field(path) for path in selectable}

    def check_type(self, body: Object, refuse: Callable[[str], ApiError]) -> None:
        resource, kind = self.resource, body.get("kind")
        if not kind or type(kind) is not str:
            raise refuse("Object 'Kind' is missing")
        if body.get("apiVersion") != resource.api_version:
            raise refuse(f"its API version is {quote(body.get('apiVersion', ''))}, not {quote(resource.api_version)}")
        if kind != resource.kind:
            name = at(body, "metadata", "name") if type(body.get("metadata")) is dict else ""
            problem = invalid("kind", kind, f"must be {resource.kind}")
            raise errors.invalid(resource.group, kind, name if type(name) is str else "", [problem])

    def normalise(self, obj: Object, unknown: list[str] | None = None) -> Object:
        dropped: list[str] = []
        result: Object = self.resource.compiled.prune(obj, dropped)
        result.setdefault("metadata", {})
        if dropped and unknown is not None:
            unknown += sorted(path[1:] for path in dropped)
        return result

    def default(self, obj: Object) -> None:
        self.resource.compiled.default(obj)

    def prepare_create(self, obj: Object, call: Call) -> None:
        obj["metadata"]["generation"] = 1

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        if json.encode_sorted({**obj, "metadata": None}) != json.encode_sorted({**old, "metadata": None}):
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1

    async def conclude(self, call: Call, obj: Object, old: Object | None, problems: list[Problem]) -> None:
        only_status, validator = call.subresource == "status", self.resource.compiled.validator
        if self._scale:
            problems += self._scale.problems(obj, only_status=only_status)
        findings = await metered(lambda: validator.examine(obj, old, problems, only_status=only_status))
        problems += [problem if problem.field else problem.under(_WHOLE_OBJECT) for problem in findings.problems]
        call.warnings += [f"{problem.field}: {problem.message}" for problem in findings.ratcheted[:_MOST_WARNINGS]]

    def warnings(self, obj: Object, old: Object | None) -> Iterable[str]:
        known = ("kubernetes", ORPHAN, FOREGROUND, *(at(old, "metadata", "finalizers") or ()))
        return [
            f"metadata.finalizers: {quote(name)}: prefer a domain-qualified finalizer name, as in example.com/name"
            for name in sorted(set(obj["metadata"].get("finalizers", ())))
            if "/" not in name and name not in known
        ]

    async def begin(self, attempt: Attempt) -> Finish | None:
        if attempt.operation != "CREATE":
            return None
        if self._family.definition.metadata.deletion_timestamp:
            why = "create not allowed while custom resource definition is terminating"
            raise errors.forbidden(self.resource, attempt.name, why)
        self._family.creates_under_way += 1
        return self._finish_create

    async def _finish_create(self, _: bool | None) -> None:
        self._family.creates_under_way -= 1

    def restore(self, stored: Object) -> Object:
        """An object stays in the version in which it was stored, and gets that version's present defaults."""
        version = self._family.versions.get(stored.get("apiVersion", ""), self.resource)
        obj: Object = version.compiled.prune(stored, [])
        obj["apiVersion"], obj["kind"] = version.api_version, version.kind
        version.compiled.default(obj)
        return obj

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        return await convert(objects, self.resource, self.context.outbound)

    async def to_stored(self, obj: Object) -> Object:
        """With the defaults that a read would add, since the writer is answered with these very bytes."""
        stored = self._family.stored
        if stored.api_version != self.resource.api_version:
            (obj,) = await convert([obj], stored, self.context.outbound)
        elif "status" in obj or at(stored.compiled.source, "properties", "status", "default") is None:
            return obj
        else:
            obj = json.deep_copy(obj)
        stored.compiled.default(obj)
        return obj
