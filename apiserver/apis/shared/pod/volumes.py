"""Checks of a pod's volumes, and of how its containers mount them."""

from apiserver.apis.shared.pod.environment import no_backsteps
from apiserver.apis.shared.pod.spec import located_containers
from apiserver.apis.shared.pod.volume_sources import SOURCES, descending_path
from apiserver.meta import Object, names
from apiserver.meta.checks import at, each, fields, if_has, one_of, required
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problem, Problems, duplicate, forbidden, invalid, missing, not_found, under

_RANK = {source: rank for rank, source in enumerate(SOURCES)}
# Where upstream's paths differ from the fields' names: for a source's problems, and for a source too many.
_REPORTED_AS = {"gcePersistentDisk": "persistentDisk"}
_REFUSED_AS = {"cephfs": "cephFS", "downwardAPI": "downwarAPI"}
_LONGEST_ISCSI_INTERFACE = 64
_volume_name = required(names.dns_label)


def _volume(volume: Object, pod_name: str, *, is_template: bool) -> list[Problem]:
    name = volume["name"]
    problems = under("name", _volume_name(name))
    sources = [field for field in volume if field != "name"]
    if not sources:
        return [*problems, missing("", "must specify a volume type")]
    sources.sort(key=_RANK.__getitem__)
    source = sources[0]
    problems += under(_REPORTED_AS.get(source, source), SOURCES[source](volume[source]))
    for other in sources[1:]:
        problems.append(forbidden(_REFUSED_AS.get(other, other), "may not specify more than 1 volume type"))
    if source == "image" and "reference" not in volume["image"] and (not is_template or minor_version() >= 36):
        problems.append(missing("image.reference"))
    iscsi = volume.get("iscsi", ())
    if "initiatorName" in iscsi and len(f"{name}:{iscsi['targetPortal']}") > _LONGEST_ISCSI_INTERFACE:
        why = f"NAME:PORTAL may have {_LONGEST_ISCSI_INTERFACE} characters, given an initiator"
        problems.append(invalid("name", name, why))
    if source == "ephemeral" and pod_name and name and names.dns_subdomain(f"{pod_name}-{name}"):
        problems.append(invalid("name", name, f"gives the claim the invalid name {pod_name}-{name}"))
    return problems


def volumes_and_mounts(spec: Object, pod_name: str, *, is_template: bool = False) -> Problems:
    """A volume with a problem counts as absent for the containers that name it."""
    usable: dict[str, Object] = {}
    own_claims = set()
    for index, volume in enumerate(spec.get("volumes", ())):
        problems = _volume(volume, pod_name, is_template=is_template)
        if volume["name"] in usable:
            problems.append(duplicate("name", volume["name"]))
        if problems:
            yield from under(f"volumes[{index}]", problems)
        else:
            usable[volume["name"]] = volume
        if "ephemeral" in volume and pod_name:
            own_claims.add(f"{pod_name}-{volume['name']}")
    for index, volume in enumerate(spec["volumes"] if own_claims else ()):
        if (claim := at(volume, "persistentVolumeClaim", "claimName")) in own_claims:
            path = f"volumes[{index}].persistentVolumeClaim.claimName"
            yield invalid(path, claim, "belongs to an ephemeral volume")
    for path, container in located_containers(spec):
        if "volumeMounts" in container:
            yield from under(f"{path}.volumeMounts", _mounts(container, usable))
        if "volumeDevices" in container:
            yield from under(f"{path}.volumeDevices", _devices(container, usable))


@if_has("recursiveReadOnly")
def _recursion_is_possible(mount: Object) -> Problems:
    if mount.get("recursiveReadOnly") in ("Enabled", "IfPossible"):
        if "readOnly" not in mount:
            yield forbidden("recursiveReadOnly", "needs readOnly")
        if mount.get("mountPropagation", "None") != "None":
            yield forbidden("recursiveReadOnly", "needs mountPropagation to be None")


_mount_options = each(
    fields(
        _recursion_is_possible,
        subPath=descending_path,
        subPathExpr=descending_path,
        mountPropagation=one_of("Bidirectional", "HostToContainer", "None"),
        recursiveReadOnly=one_of("Disabled", "Enabled", "IfPossible"),
    ),
    indexed=False,
)


def _attachments(container: Object, own: str, other: str, usable: dict[str, Object]) -> Problems:
    """What mounts and devices have in common: each names a volume, at a path that nothing else takes."""
    field, other_field = ("mountPath", "devicePath") if own == "volumeMounts" else ("devicePath", "mountPath")
    others = {attached["name"]: attached[other_field] for attached in container[other]} if other in container else {}
    other_paths = set(others.values())
    paths = set()
    for index, attached in enumerate(container[own]):
        name = attached["name"]
        path = attached[field]
        if not name:
            yield missing(f"[{index}].name")
        if name not in usable:
            yield not_found(f"[{index}].name", name)
        if name in others:
            yield invalid(f"[{index}].name", name, f"must not also be in {other}")
        if not path:
            yield missing(f"[{index}].{field}")
        if path in paths:
            yield invalid(f"[{index}].{field}", path, "must be unique")
        if path in other_paths:
            yield invalid(f"[{index}].{field}", path, f"must not also be a path in {other}")
        paths.add(path)


def _mounts(container: Object, usable: dict[str, Object]) -> Problems:
    yield from _attachments(container, "volumeMounts", "volumeDevices", usable)
    yield from _mount_options(container["volumeMounts"])
    for index, mount in enumerate(container["volumeMounts"]):
        if "subPathExpr" in mount and "subPath" in mount:
            yield invalid(f"[{index}].subPathExpr", mount["subPathExpr"], "cannot be combined with subPath")
        if "image" in usable.get(mount["name"], ()) and minor_version() < 33:
            for field in mount.keys() & {"subPath", "subPathExpr"}:
                yield invalid(f"[{index}].{field}", mount[field], "is not allowed for an image volume")
        if mount.get("mountPropagation") == "Bidirectional" and not at(container, "securityContext", "privileged"):
            yield forbidden("mountPropagation", "Bidirectional is only for privileged containers")


def _devices(container: Object, usable: dict[str, Object]) -> Problems:
    yield from _attachments(container, "volumeDevices", "volumeMounts", usable)
    seen = set()
    for index, device in enumerate(container["volumeDevices"]):
        name = device["name"]
        if name in seen:
            yield invalid(f"[{index}].name", name, "must be unique")
        seen.add(name)
        if name in usable and usable[name].keys().isdisjoint(("persistentVolumeClaim", "ephemeral")):
            yield invalid(f"[{index}].name", name, "only a claim or an ephemeral volume can be a block device")
        yield from under(f"[{index}].devicePath", no_backsteps(device["devicePath"]))
