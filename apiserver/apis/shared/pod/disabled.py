"""What must be dropped from a pod spec with a gate, beyond the fields that the schema marks with it.

Compare upstream's dropDisabledFields, in pkg/api/pod/util.go. A feature that the old object uses stays.
"""

from collections.abc import Iterable

from apiserver.apis.shared.pod.spec import containers, is_sidecar
from apiserver.meta import Object
from apiserver.meta.features import feature_is_on, minor_version


def drop_disabled_fields(spec: Object, old_spec: Object | None) -> None:
    old_spec = old_spec or {}
    if "image" in _fields_of(spec.get("volumes", ())) and not feature_is_on("ImageVolume"):
        _drop_image_volumes(spec, old_spec)
    in_containers = _fields_of(containers(spec))
    # Before the gate existed, such a restartPolicy was refused.
    if "restartPolicy" in in_containers and not feature_is_on("ContainerRestartRules") and minor_version() >= 34:
        _drop_restart_policies(spec, old_spec)
    if "securityContext" in in_containers and not feature_is_on("ProcMountType") and not _with_own_proc_mount(old_spec):
        for context in _with_own_proc_mount(spec):
            context["procMount"] = "Default"
    if "lifecycle" in in_containers and not feature_is_on("ContainerStopSignals"):
        for container in containers(spec):
            if container.get("lifecycle", {}).keys() == {"stopSignal"}:
                del container["lifecycle"]


def _fields_of(items: Iterable[Object]) -> set[str]:
    return set().union(*items)


def _with_own_proc_mount(spec: Object) -> list[Object]:
    contexts = (container.get("securityContext", {}) for container in containers(spec))
    return [context for context in contexts if context.get("procMount", "Default") != "Default"]


def _image_volumes(spec: Object) -> set[str]:
    return {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}


def _drop_image_volumes(spec: Object, old_spec: Object) -> None:
    if not _image_volumes(old_spec):
        names = _image_volumes(spec)
        _drop_named(spec, "volumes", names)
        for container in containers(spec):
            _drop_named(container, "volumeMounts", names)


def _drop_named(holder: Object, field: str, names: set[str]) -> None:
    if kept := [item for item in holder.pop(field, ()) if item["name"] not in names]:
        holder[field] = kept


def _with_own_restart_policy(spec: Object) -> list[Object]:
    """Sidecars are left out, since their policy is older than the gate."""
    one_shots = [container for container in spec.get("initContainers", ()) if not is_sidecar(container)]
    others = containers(spec, ("containers", "ephemeralContainers"))
    return [container for container in one_shots + others if "restartPolicy" in container]


def _drop_restart_policies(spec: Object, old_spec: Object) -> None:
    if (stating := _with_own_restart_policy(spec)) and not _with_own_restart_policy(old_spec):
        for container in stating:
            del container["restartPolicy"]
