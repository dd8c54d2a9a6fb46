"""What an update may change in a pod's spec: directly, through /ephemeralcontainers, and through /resize."""

from typing import Any

from apiserver.apis.shared.pod.annotations import check_annotation_update
from apiserver.apis.shared.pod.containers import unpadded_image
from apiserver.apis.shared.pod.disabled import drop_disabled_fields
from apiserver.apis.shared.pod.spec import REQUIRED, is_sidecar, is_windows
from apiserver.apis.shared.pod.usage import CPU_AND_MEMORY, quality_of_service
from apiserver.apis.shared.pod.validation import check_pod
from apiserver.attributes import Attributes
from apiserver.catalog.gated_fields import GatedFields
from apiserver.codec.json import deep_copy
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under
from apiserver.meta.quantity import amount
from apiserver.meta.well_known import MIRROR_ANNOTATION
from apiserver.registry.subresources import Subresource, carry_over

_LASTING = ("containers", "initContainers")
_MUTABLE = ("activeDeadlineSeconds", "tolerations", "schedulingGates")
_ONLY_THESE = (
    "pod updates may not change fields other than `spec.containers[*].image`, `spec.initContainers[*].image`, "
    "`spec.activeDeadlineSeconds`, `spec.tolerations` (only additions) and `spec.schedulingGates` (only removals)"
)


def _by_value(value: Any, name: str = "") -> Any:
    if name in ("limits", "requests", "overhead") and isinstance(value, dict):
        return {resource: amount(text) for resource, text in value.items()}
    if isinstance(value, list):
        return [_by_value(item) for item in value]
    if isinstance(value, dict):
        is_text_map = name in ("labels", "annotations", "matchLabels", "nodeSelector", "options", "volumeAttributes")
        return value if is_text_map else {key: _by_value(item, key) for key, item in value.items()}
    return amount(value) if name in ("sizeLimit", "divisor") else value


def means_the_same(part: Any, other: Any) -> bool:
    """Equality for parts of a spec, where 1Ki and 1024 are the same."""
    return bool(part == other or _by_value(part) == _by_value(other))


def finish_spec_change(pod: Object, old: Object, disabled: GatedFields) -> None:
    """Raises `generation` itself. The pipeline's rule would count every change of the spec, even a binding."""
    if minor_version() < 33:
        # Its /status lets in the fields of features that are off. They go now, and do not count as in use.
        pod["status"] = deep_copy(pod["status"])
        disabled.drop(pod, {"spec": old["spec"]})
    if pod["spec"] != old["spec"]:
        drop_disabled_fields(pod["spec"], old["spec"])
        disabled.drop(pod, old)
        if minor_version() >= 33 and not means_the_same(pod["spec"], old["spec"]):
            pod["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1


def _without(part: Object, *names: str) -> Object:
    return {name: value for name, value in part.items() if name not in names}


def check_annotations_kept(pod: Object, old: Object) -> Problems:
    annotations, before = (each["metadata"].get("annotations", {}) for each in (pod, old))
    return () if annotations == before else under("metadata.annotations", check_annotation_update(annotations, before))


def check_update(pod: Object, old: Object) -> Problems:
    if pod["spec"] == old["spec"] and at(pod, "metadata", "annotations") == at(old, "metadata", "annotations"):
        return ()
    return [*check_pod(pod), *check_annotations_kept(pod, old), *under("spec", _spec_update(pod["spec"], old["spec"]))]


def _spec_update(spec: Object, old: Object) -> Problems:
    for group in _LASTING:
        if len(spec.get(group) or ()) != len(old.get(group) or ()):
            yield forbidden(group, "pod updates may not add or remove containers")
            return
        for index, image in enumerate(container.get("image", "") for container in spec.get(group) or ()):
            yield from under(f"{group}[{index}].image", unpadded_image(image) if image else [missing("")])
    deadline = spec.get("activeDeadlineSeconds")
    old_deadline = old.get("activeDeadlineSeconds")
    if deadline is not None and not 0 <= deadline <= (old_deadline or 2**31 - 1):
        yield invalid("activeDeadlineSeconds", deadline, "must not be negative, nor above its previous value")
        return
    if deadline is None and old_deadline is not None:
        yield invalid("activeDeadlineSeconds", None, "cannot be removed once set")
    if not _toleration_identities(old) <= _toleration_identities(spec):
        yield forbidden("tolerations", "an existing toleration can change only its tolerationSeconds")
    gates = {gate["name"] for gate in old.get("schedulingGates", ())}
    for index, gate in enumerate(spec.get("schedulingGates", ())):
        if gate["name"] not in gates:
            yield forbidden(f"schedulingGates[{index}].name", "gates can only be removed")
    if gates:
        yield from _placement_only_narrows(spec, old)
    fixed = _fixed_part(spec, is_gated=bool(gates))
    old_fixed = _fixed_part(old, is_gated=bool(gates))
    if not means_the_same(fixed, old_fixed):
        changed = sorted(name for name in fixed.keys() | old_fixed.keys() if fixed.get(name) != old_fixed.get(name))
        yield forbidden("", f"{_ONLY_THESE}; this one changes {', '.join(changed)}")


def _toleration_identities(spec: Object) -> set[frozenset[tuple[str, str]]]:
    return {frozenset(_without(each, "tolerationSeconds").items()) for each in spec.get("tolerations", ())}


def _fixed_part(spec: Object, *, is_gated: bool) -> Object:
    fixed = _without(spec, *_MUTABLE)
    for group in _LASTING:
        fixed[group] = [_without(container, "image") for container in spec.get(group) or ()]
    if is_gated:
        fixed |= {"nodeSelector": None, "affinity": _without(spec.get("affinity", {}), "nodeAffinity")}
    return fixed


def _placement_only_narrows(spec: Object, old: Object) -> Problems:
    """While a pod has scheduling gates, its node selector and affinity may be narrowed."""
    if not old.get("nodeSelector", {}).items() <= spec.get("nodeSelector", {}).items():
        yield invalid("nodeSelector", spec.get("nodeSelector"), "can only be added to")
    steps = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    terms = at(spec, *steps) or []
    old_terms = at(old, *steps) or []
    if old_terms and len(terms) != len(old_terms):
        yield invalid(".".join(steps), terms, "terms cannot be added or removed")
        return
    for index, (term, before) in enumerate(zip(terms, old_terms, strict=False)):
        # An empty term matches no node, so adding to it would widen the choice.
        if (term and not before) or any(term.get(name, [])[: len(kept)] != kept for name, kept in before.items()):
            yield invalid(f"{'.'.join(steps)}[{index}]", term, "can only be added to")


class _SpecPart(Subresource):
    keeps = ("status",)
    keeps_metadata = ("labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp")
    # Upstream lets the writer own whatever it sends, also the parts that it ignores.
    unowned: tuple[str, ...] = ()

    def __init__(self, disabled: GatedFields) -> None:
        self._disabled = disabled


def _is_mirror(pod: Object) -> bool:
    return MIRROR_ANNOTATION in pod["metadata"].get("annotations", ())


class EphemeralContainers(_SpecPart):
    def __init__(self, disabled: GatedFields, minor: int) -> None:
        super().__init__(disabled)
        # In 1.32 the writer comes to own nothing, since upstream gave this subresource the filter of /resize.
        if minor < 33:
            self.unowned = ("metadata", "spec", "status")

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        sent = obj["spec"]
        obj["spec"] = dict(old["spec"])
        carry_over(obj["spec"], sent, "ephemeralContainers")
        finish_spec_change(obj, old, self._disabled)

    def validate(self, obj: Object, old: Object) -> Problems:
        if _is_mirror(old):
            yield forbidden("[]", "a static pod cannot have ephemeral containers")
            return
        yield from check_pod(obj)
        by_name = {container["name"]: container for container in obj["spec"].get("ephemeralContainers", ())}
        for before in old["spec"].get("ephemeralContainers", ()):
            if not means_the_same(by_name.get(before["name"]), before):
                yield forbidden("spec.ephemeralContainers", f"{before['name']} may not be changed or removed")


def _names(spec: Object, group: str) -> list[str]:
    return [container["name"] for container in spec.get(group) or ()]


class Resize(_SpecPart):
    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        sent = obj["spec"]
        before = old["spec"]
        # A body with other containers is left as it is, for validation to refuse.
        if all(len(_names(sent, group)) == len(_names(before, group)) for group in _LASTING):
            super().prepare(obj, old, attributes)
            obj["spec"] = spec = dict(before)
            if feature_is_on("InPlacePodLevelResourcesVerticalScaling"):
                carry_over(spec, sent, "resources")
            for group in sent.keys() & _LASTING:
                spec[group] = sent[group]
                if _names(sent, group) == _names(before, group):
                    spec[group] = [dict(container) for container in before[group]]
                    for container, resized in zip(spec[group], sent[group], strict=True):
                        carry_over(container, resized, "resources", "resizePolicy")
        finish_spec_change(obj, old, self._disabled)

    def validate(self, obj: Object, old: Object) -> Problems:
        spec = obj["spec"]
        before = old["spec"]
        if _is_mirror(old) or is_windows(before):
            yield forbidden("[]", "static pods and Windows pods cannot be resized")
            return
        if "resources" in spec or "resources" in before:
            if not feature_is_on("InPlacePodLevelResourcesVerticalScaling"):
                yield forbidden("[]", "pods with pod-level resources cannot be resized")
                return
            yield from _resources_resize("spec.resources", spec.get("resources", {}), before.get("resources", {}))
        yield from check_pod(obj)
        if quality_of_service(spec) != old["status"].get("qosClass", quality_of_service(before)):
            yield invalid("spec", old["status"].get("qosClass"), "a resize may not change the pod's QoS class")
        running = [state for state in old["status"].get("containerStatuses", ()) if "running" in state["state"]]
        if running and "resources" not in running[0]:
            yield forbidden("spec", "the pod runs on a node that does not support resizing")
        if rearranged := list(_same_containers(spec, before)):
            yield from rearranged
            return
        for group in _LASTING:
            for index, pair in enumerate(zip(spec.get(group, ()), before.get(group, ()), strict=True)):
                yield from _container_resize(group, index, *pair)


def _same_containers(spec: Object, old: Object) -> Problems:
    for group in _LASTING:
        names = _names(spec, group)
        before = _names(old, group)
        if len(names) != len(before):
            yield forbidden(f"spec.{group}", "a resize may not add or remove containers")
        else:
            moved = (index for index, name in enumerate(names) if name != before[index])
            yield from (forbidden(f"spec.{group}[{i}].name", "a resize may not rename or reorder") for i in moved)


def _container_resize(group: str, index: int, container: Object, old: Object) -> Problems:
    is_one_shot = group == "initContainers" and not is_sidecar(old)
    if not is_one_shot or feature_is_on("InPlacePodVerticalScalingInitContainers"):
        path = f"spec.{group}[{index}].resources"
        yield from _resources_resize(path, container["resources"], old["resources"])
        if container.get("resizePolicy") != old.get("resizePolicy") and minor_version() >= 33:
            yield forbidden("spec", "only cpu and memory resources are mutable")
        if minor_version() == 33:
            yield from _memory_limit_does_not_fall(path, container, old)
    elif not means_the_same(container, old):
        yield forbidden("spec", "only init containers that are sidecars can be resized")


def _memory_limit_does_not_fall(path: str, container: Object, old: Object) -> Problems:
    """The kubelet of 1.33 could lower it only by a restart."""
    limit, before = (at(each, "resources", "limits", "memory") for each in (container, old))
    restarts = {"resourceName": "memory", "restartPolicy": "RestartContainer"} in container.get("resizePolicy", ())
    if limit and not restarts and (not before or amount(limit) < amount(before)):
        why = f"memory limits cannot be {'decreased' if before else 'added'} unless resizePolicy is RestartContainer"
        yield forbidden(f"{path}.limits[memory]", why)


def _resources_resize(path: str, resources: Object, before: Object) -> Problems:
    for side in ("requests", "limits"):
        if before.get(side, {}).keys() - resources.get(side, {}).keys():
            yield forbidden(f"{path}.{side}", "cannot be removed")
    others = (
        {**stated, **{side: _without(stated.get(side, {}), *CPU_AND_MEMORY) for side in ("requests", "limits")}}
        for stated in (resources, before)
    )
    if not means_the_same(*others):
        yield forbidden("spec", "only cpu and memory resources are mutable")
