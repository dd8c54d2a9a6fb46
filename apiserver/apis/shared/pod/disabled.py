"""Fields of features that Kubernetes 1.34 has switched off. They are dropped, unless the old object has them."""

from collections.abc import Callable, Iterable

from apiserver.apis.shared.pod.spec import containers, is_sidecar, projections
from apiserver.meta import Object


def _variable_sources(spec: Object) -> list[Object]:
    return [v["valueFrom"] for c in containers(spec) for v in c.get("env", ()) if "valueFrom" in v]


def _projections(spec: Object) -> list[Object]:
    return [source for volume in spec.get("volumes", ()) for source in projections(volume)]


def _all_but_sidecars(spec: Object) -> list[Object]:
    one_shots = [container for container in spec.get("initContainers", ()) if not is_sidecar(container)]
    return one_shots + containers(spec, ("containers", "ephemeralContainers"))


# Where to look, and for which fields.
_DISABLED: tuple[tuple[Callable[[Object], Iterable[Object]], tuple[str, ...]], ...] = (
    (lambda spec: [spec], ("hostnameOverride",)),
    (_projections, ("clusterTrustBundle", "podCertificate")),
    (containers, ("restartPolicyRules",)),
    (_all_but_sidecars, ("restartPolicy",)),
    (_variable_sources, ("fileKeyRef",)),
    (lambda spec: [c["lifecycle"] for c in containers(spec) if "lifecycle" in c], ("stopSignal",)),
)


def _image_volumes(spec: Object) -> set[str]:
    return {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}


def _drop_named(holder: Object, field: str, names: set[str]) -> None:
    if kept := [item for item in holder.pop(field, ()) if item["name"] not in names]:
        holder[field] = kept


def drop_disabled_fields(spec: Object, old_spec: Object | None) -> None:
    if (images := _image_volumes(spec)) and not (old_spec and _image_volumes(old_spec)):
        _drop_named(spec, "volumes", images)
        for container in containers(spec):
            _drop_named(container, "volumeMounts", images)
    signalled = [c for c in containers(spec) if "stopSignal" in c.get("lifecycle", ())]
    for find, names in _DISABLED:
        holders = find(spec)
        if not holders:
            continue
        for name in names:
            stating = [holder for holder in holders if name in holder]
            # A field that the object already has stays, so that turning a feature off loses nothing.
            if stating and not (old_spec and any(name in other for other in find(old_spec))):
                for holder in stating:
                    del holder[name]
    for container in signalled:
        if not container["lifecycle"]:
            del container["lifecycle"]
