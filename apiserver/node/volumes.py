"""Whether a pod's volumes can be mounted, and the files of those that the API fills."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from apiserver.apis.shared.pod.spec import containers, projections
from apiserver.meta import Object
from apiserver.meta.well_known import CLAIMS
from apiserver.node.downward import field_value, resource_value
from apiserver.node.environment import expand
from apiserver.node.sources import ACCOUNTS, CONFIGMAPS, SECRETS, ConfigError, Sources
from apiserver.node.trust_bundles import trust_anchors

# The kinds of volume whose files come from the API. They are read-only.
PROJECTED_KINDS = ("configMap", "secret", "downwardAPI", "projected")
_USUAL_MODE = 0o644


class File(NamedTuple):
    content: bytes
    mode: int


def kind_of(volume: Object) -> str:
    return next(field for field in volume if field != "name")


def used_volumes(pod: Object) -> list[Object]:
    """The volumes that some container uses. A kubelet does not wait for the others."""
    if "volumes" not in pod["spec"]:
        return []
    used = set()
    for container in containers(pod["spec"]):
        for mount in (*container.get("volumeMounts", ()), *container.get("volumeDevices", ())):
            used.add(mount["name"])
    return [volume for volume in pod["spec"]["volumes"] if volume["name"] in used]


def mounts_volume(container: Object, volume: Object) -> bool:
    return any(mount["name"] == volume["name"] for mount in container.get("volumeMounts", ()))


def image_mounts(pod: Object, container: Object) -> Iterator[tuple[Object, Object]]:
    """Each mount of an image volume, with that volume's `image`."""
    for volume in pod["spec"].get("volumes", ()):
        if "image" in volume:
            for mount in container.get("volumeMounts", ()):
                if mount["name"] == volume["name"]:
                    yield mount, volume["image"]


def check_volume(pod: Object, volume: Object, sources: Sources) -> None:
    """Raises ConfigError if an object that the volume needs is missing, or does not fit."""
    if kind_of(volume) in PROJECTED_KINDS:
        _check_projections(pod, volume, sources)
    elif kind_of(volume) in ("persistentVolumeClaim", "ephemeral"):
        _check_volume_mode(pod, volume, bound_claim(pod, volume, sources))


def bound_claim(pod: Object, volume: Object, sources: Sources) -> Object:
    """Raises ConfigError."""
    namespace = pod["metadata"]["namespace"]
    if "ephemeral" in volume:
        name = f"{pod['metadata']['name']}-{volume['name']}"
    else:
        name = volume["persistentVolumeClaim"]["claimName"]
    claim = sources.get(CLAIMS, name, namespace)
    if claim is None:
        raise ConfigError(f'error processing PVC {namespace}/{name}: persistentvolumeclaims "{name}" not found')
    if claim["status"].get("phase") != "Bound":
        raise ConfigError(f"error processing PVC {namespace}/{name}: PVC is not bound")
    return claim


def files_of(pod: Object, volume: Object, sources: Sources, certificates: Mapping[str, bytes]) -> dict[str, File]:
    """The volume's files by relative path, except for tokens, which `tokens_of` requests. Raises ConfigError."""
    mode = volume[kind_of(volume)].get("defaultMode", _USUAL_MODE)
    files = {path: File(content, mode) for path, content in certificates.items()}
    for reference, data in _keyed_sources(pod, volume, sources):
        for item in reference.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                files[item["path"]] = File(data[item["key"]], item.get("mode", mode))
    for part in _parts(volume):
        if bundle := part.get("clusterTrustBundle"):
            files[bundle["path"]] = File(trust_anchors(bundle, sources.trust_bundles), mode)
        for item in part.get("downwardAPI", {}).get("items", ()):
            if "fieldRef" in item:
                text = field_value(pod, item["fieldRef"]["fieldPath"])
            else:
                text = resource_value(pod, item["resourceFieldRef"], sources)
            files[item["path"]] = File(text.encode(), item.get("mode", mode))
    return files


async def tokens_of(pod: Object, volume: Object, sources: Sources) -> dict[str, File]:
    """New tokens, by relative path. Raises ApiError."""
    files = {}
    for part in projections(volume):
        if projection := part.get("serviceAccountToken"):
            mode = volume["projected"].get("defaultMode", _USUAL_MODE)
            files[projection["path"]] = File(await sources.token(pod, projection), mode)
    return files


def sub_path(mount: Object, variables: Mapping[str, str]) -> PurePosixPath:
    """The part of its volume that a mount shows. Raises ConfigError."""
    path = PurePosixPath(mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables))
    if path.is_absolute() or ".." in path.parts:
        raise ConfigError(f'the subPath of the mount "{mount["name"]}" must stay inside its volume')
    return path


async def mounted_files(
    pod: Object,
    container: Object,
    variables: Mapping[str, str],
    sources: Sources,
    certificates_of: Callable[[Object], Mapping[str, bytes]],
) -> dict[str, bytes]:
    """What a container finds in the volumes that the API fills, by absolute path. Raises ConfigError and ApiError."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    mounted = {}
    for mount in container.get("volumeMounts", ()):
        volume = volumes[mount["name"]]
        if kind_of(volume) not in PROJECTED_KINDS:
            continue
        shown = sub_path(mount, variables)
        files = files_of(pod, volume, sources, certificates_of(volume))
        for path, file in {**files, **await tokens_of(pod, volume, sources)}.items():
            if PurePosixPath(path).is_relative_to(shown):
                inside = PurePosixPath("/", mount["mountPath"], PurePosixPath(path).relative_to(shown))
                mounted[str(inside)] = file.content
    return mounted


def _check_projections(pod: Object, volume: Object, sources: Sources) -> None:
    """Raises ConfigError."""
    list(_keyed_sources(pod, volume, sources))
    account = pod["spec"].get("serviceAccountName")
    lacks_account = account and not sources.get(ACCOUNTS, account, pod["metadata"]["namespace"])
    for part in _parts(volume):
        if "clusterTrustBundle" in part:
            trust_anchors(part["clusterTrustBundle"], sources.trust_bundles)
        if lacks_account and "serviceAccountToken" in part:
            raise ConfigError(f'failed to fetch token: serviceaccounts "{account}" not found')
        for item in part.get("downwardAPI", {}).get("items", ()):
            if "resourceFieldRef" in item:
                resource_value(pod, item["resourceFieldRef"], sources)


def _check_volume_mode(pod: Object, volume: Object, claim: Object) -> None:
    """Raises ConfigError."""
    mode = claim["spec"].get("volumeMode", "Filesystem")
    wrong_field = "volumeMounts" if mode == "Block" else "volumeDevices"
    for container in containers(pod["spec"]):
        if any(use["name"] == volume["name"] for use in container.get(wrong_field, ())):
            raise ConfigError(f"volume {volume['name']} has volumeMode {mode}, but is specified in {wrong_field}")


def _parts(volume: Object) -> list[Object]:
    return projections(volume) if "projected" in volume else [volume]


def _keyed_sources(pod: Object, volume: Object, sources: Sources) -> Iterator[tuple[Object, Mapping[str, bytes]]]:
    """Each reference to a ConfigMap or a Secret, with its data. Raises ConfigError."""
    for part in _parts(volume):
        for field, resource, kind in (("configMap", CONFIGMAPS, "config"), ("secret", SECRETS, "secret")):
            if field not in part:
                continue
            data = sources.data(resource, part[field], pod)
            for item in part[field].get("items", ()):
                if item["key"] not in data and not part[field].get("optional"):
                    raise ConfigError(f"references non-existent {kind} key: {item['key']}")
            yield part[field], data
