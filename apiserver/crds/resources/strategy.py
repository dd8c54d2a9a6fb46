"""The strategy of one version of a custom resource."""

from collections.abc import Container, Iterable
from functools import partial

from apiserver.attributes import Attributes
from apiserver.cel.budget import PER_WRITE, Meter, metered, within
from apiserver.codec import json
from apiserver.context import Context
from apiserver.crds.resources.columns import printer_columns, selectable_field
from apiserver.crds.resources.conversion import CustomConversion
from apiserver.crds.resources.decoding import CustomDecoding
from apiserver.crds.resources.defaulting import Room
from apiserver.crds.resources.resources import CustomResource, Family
from apiserver.crds.resources.subresources import CustomScale, CustomStatus
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.metadata import FOREGROUND, ORPHAN
from apiserver.meta.problems import Problem, quote
from apiserver.registry.allocation import Allocation, Finish
from apiserver.registry.backend import Backend
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import Table
from apiserver.registry.validation import Validation

# What upstream gives as the field of a problem with the object as a whole.
_WHOLE_OBJECT = "<nil>"
_MOST_WARNINGS = 100


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if "finalizers" not in obj["metadata"]:
        return ()
    known = {"kubernetes", ORPHAN, FOREGROUND, *(at(old, "metadata", "finalizers") or ())}
    return [
        f"metadata.finalizers: {quote(name)}: prefer a domain-qualified finalizer name, as in example.com/name"
        for name in sorted(set(obj["metadata"]["finalizers"]))
        if "/" not in name and name not in known
    ]


class _CreatesUnderWay(Allocation):
    """The clean-up of a deleted definition waits for the creates that have begun, and no more may begin."""

    def __init__(self, family: Family, minor: int) -> None:
        self._minor = minor
        self._family = family

    async def reserve(self, attributes: Attributes) -> Finish | None:
        if attributes.operation != "CREATE":
            return None
        if self._family.definition.metadata.deletion_timestamp:
            why = "create not allowed while custom resource definition is terminating"
            resource = attributes.resource
            if self._minor < 34:
                raise errors.ApiError(
                    405, "MethodNotAllowed", why, errors.identify(resource.group, resource.plural, "")
                )
            raise errors.forbidden(resource, attributes.name, why)
        self._family.creates_under_way += 1
        return self._finish_create

    async def _finish_create(self, _: bool | None) -> None:
        self._family.creates_under_way -= 1


class CustomResourceStrategy(Strategy):
    resource: CustomResource
    updates_unconditionally = False

    def __init__(self, resource: CustomResource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        family = resource.family
        declared = resource.declared
        self.decoding = CustomDecoding(resource)
        self.conversion = CustomConversion(resource, context.outbound)
        self.allocation = _CreatesUnderWay(family, context.release.minor)
        self.validation = Validation(warnings=_warnings, conclude=self._conclude, demands_qualified_finalizers=False)
        self.table = Table(*printer_columns(declared.additional_printer_columns))
        scale_paths = declared.subresources.get("scale")
        self._scale = CustomScale(scale_paths) if scale_paths else None
        self.subresources = {"status": CustomStatus(), **({"scale": self._scale} if self._scale else {})}
        versions = family.definition.spec.versions if resource is family.stored else [declared]
        selectable = [each["jsonPath"] for version in versions for each in version.selectable_fields]
        self.selectable_fields = {path[1:]: selectable_field(path) for path in selectable}

    def default(self, obj: Object) -> None:
        self.resource.compiled.default(obj, Room())

    def default_patched(self, obj: Object, settled: Container[str]) -> None:
        """The settled fields got their defaults when they were read, if the stored version's are the same."""
        if self.resource.api_version != self.resource.family.stored.api_version:
            self.default(obj)
            return
        kept = {name: obj[name] for name in obj if name in settled}
        # A value that is no list or object has nothing to default.
        obj.update(dict.fromkeys(kept, True))
        self.default(obj)
        obj.update(kept)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        obj["metadata"]["generation"] = 1

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        if obj.keys() != old.keys() or not all(
            json.is_same(obj[name], old[name]) for name in obj.keys() - {"metadata"}
        ):
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1

    async def _conclude(
        self, context: Context, attributes: Attributes, obj: Object, old: Object | None, problems: list[Problem]
    ) -> None:
        only_status = attributes.subresource == "status"
        validator = self.resource.compiled.validator
        if self._scale:
            problems += self._scale.problems(obj, only_status=only_status)
        ratchets = not only_status or context.release.minor >= 33
        examine = partial(context.release.run, validator.examine, obj, old, problems, only_status, ratchets)
        findings = await (
            attributes.compute(within, Meter(PER_WRITE), examine) if attributes.is_large else metered(examine)
        )
        for problem in findings.problems:
            problems.append(problem if problem.field else problem.under(_WHOLE_OBJECT))
        for problem in findings.ratcheted[:_MOST_WARNINGS]:
            attributes.warnings.append(f"{problem.field}: {problem.message}")
