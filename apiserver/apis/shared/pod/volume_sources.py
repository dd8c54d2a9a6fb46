"""Checks of each sort of volume."""

import re
from collections.abc import Iterator

from apiserver.apis.shared.claim_spec import claim_spec
from apiserver.apis.shared.pod import projections
from apiserver.apis.shared.pod.environment import downward_file_source, no_backsteps
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, between, each, entries, fields, holds, matches, one_of, required
from apiserver.meta.metadata import claim_template_metadata
from apiserver.meta.problems import Problems, forbidden, invalid, missing, too_long, under, unsupported
from apiserver.meta.quantity import amount

descending_path = all_of(holds(lambda path: not path.startswith("/"), "must be a relative path"), no_backsteps)
# The kubelet keeps its own files in a volume under names that start with two dots.
_file_path = required(
    descending_path,
    holds(lambda path: not path.startswith("..") or path.startswith("../"), "must not start with '..'"),
)
_file_mode = holds(lambda mode: 0 <= mode <= 0o777, "must be between 0 and 0777 (octal), inclusive")
_byte = between(0, 255)
_keys = each(fields(key=required(), path=_file_path, mode=_file_mode))
_downward_files = each(fields(downward_file_source, path=_file_path, mode=_file_mode), indexed=False)
_named = fields(name=required())
_iscsi_name = matches(
    r"iqn\.\d{4}-\d\d\.[-.a-zA-Z0-9]+:[^,;*&$|\s]+|eui.[a-zA-Z0-9]{16}|naa.[a-zA-Z0-9]{32}",
    "must be a valid name that starts with iqn, eui or naa",
)
_is_host_and_port = re.compile(r"(?:\[[^][]*\]|[^][:]*):[^][:]*").fullmatch
_HOST_PATH_TYPES = ("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket")
_host_path = fields(path=no_backsteps, type=one_of(*_HOST_PATH_TYPES))
_LONGEST_DRIVER_NAME = 63
_LONGEST_TENANT = 64


def _needs(*needed: str, **others: Check) -> Check:
    return fields(**dict.fromkeys(needed, required()), **others)


def _iscsi_session(source: Object) -> Problems:
    if ("chapAuthDiscovery" in source or "chapAuthSession" in source) and "secretRef" not in source:
        yield missing("secretRef", "CHAP needs a secret")
    if "initiatorName" in source:
        yield from under("initiatorname", _iscsi_name(source["initiatorName"]))


_lun = fields(lun=required(_byte))


def _fibre_channel(source: Object) -> Problems:
    if "targetWWNs" in source:
        if "wwids" in source:
            yield invalid("targetWWNs", source["targetWWNs"], "cannot be combined with wwids")
        yield from _lun(source)
    elif "wwids" not in source:
        yield missing("targetWWNs", "needs either targetWWNs or wwids")


def _flocker_dataset(source: Object) -> Problems:
    if not source:
        yield missing("", "needs one of datasetName and datasetUUID")
    elif len(source) > 1:
        yield invalid("", source, "may not have both datasetName and datasetUUID")


def _quobyte_registry(source: Object) -> Problems:
    if not source["registry"]:
        return [missing("registry")]
    if len(source.get("tenant", "")) > _LONGEST_TENANT:
        return [missing("tenant", f"must be a UUID of at most {_LONGEST_TENANT} characters")]
    wrong = [address for address in source["registry"].split(",") if not _is_host_and_port(address)]
    return [invalid("registry", address, "must be HOST:PORT") for address in wrong]


def _is_free_option(key: str) -> bool:
    return not f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io"))


def _azure_address(disk: Object) -> Problems:
    start = "/subscriptions/" if disk["kind"] == "Managed" else "https://"
    return () if disk["diskURI"].startswith(start) else [unsupported("diskURI", disk["diskURI"], [f"{start}..."])]


def _csi_driver(source: Object) -> Problems:
    driver = source["driver"]
    if not driver:
        yield missing("driver")
    if len(driver) > _LONGEST_DRIVER_NAME:
        yield too_long("driver", _LONGEST_DRIVER_NAME)
    yield from under("driver", names.dns_subdomain(driver.lower()))
    if secret := source.get("nodePublishSecretRef"):
        yield from under("name", names.dns_subdomain(secret["name"]))


def _items(check: Check) -> Check:
    """Upstream reports these items' problems at the source itself."""
    return lambda source: check(source.get("items", ()))


def _paths_of(source: Object) -> Iterator[str]:
    for name in ("secret", "configMap", "downwardAPI"):
        yield from (item["path"] for item in source.get(name, {}).get("items", ()))
    if "clusterTrustBundle" in source:
        yield source["clusterTrustBundle"]["path"]
    yield from (source.get("podCertificate", {}).get(name, "") for name in projections.CERTIFICATE_PATHS)


def _projected_paths(volume: Object) -> Problems:
    seen = set()
    for source in volume["sources"] or ():
        for path in _paths_of(source):
            if path and path in seen:
                yield invalid("", path, "conflicting duplicate paths")
            seen.add(path)
        if "serviceAccountToken" in source:
            yield from under("path", _file_path(source["serviceAccountToken"]["path"]))


_projection = fields(
    lambda source: [forbidden("", "may not have more than one source")] if len(source) > 1 else (),
    secret=_needs("name", items=_keys),
    configMap=_needs("name", items=_keys),
    downwardAPI=_items(_downward_files),
    serviceAccountToken=fields(expirationSeconds=between(600, 2**32)),
    clusterTrustBundle=projections.trust_bundle(_file_path),
    podCertificate=projections.pod_certificate(lambda path: _file_path(path)),
)
_claim_template = fields(metadata=claim_template_metadata, spec=claim_spec)

# Of several sources in one volume, the first in this order counts, and the others are refused.
SOURCES: dict[str, Check] = {
    "emptyDir": fields(sizeLimit=lambda size: [forbidden("", "must not be negative")] if amount(size) < 0 else ()),
    "hostPath": lambda source: _host_path(source) if source["path"] else [missing("path")],
    "gitRepo": _needs("repository", directory=descending_path),
    "gcePersistentDisk": _needs("pdName", partition=_byte),
    "awsElasticBlockStore": _needs("volumeID", partition=_byte),
    "secret": _needs("secretName", defaultMode=_file_mode, items=_keys),
    "nfs": _needs("server", path=all_of(required(), holds(lambda path: path[:1] == "/", "must be an absolute path"))),
    "iscsi": fields(_iscsi_session, targetPortal=required(), iqn=required(_iscsi_name), lun=_byte),
    "glusterfs": _needs("endpoints", "path"),
    "flocker": fields(_flocker_dataset, datasetName=holds(lambda name: "/" not in name, "must not contain '/'")),
    "persistentVolumeClaim": _needs("claimName"),
    "rbd": _needs("monitors", "image"),
    "cinder": _needs("volumeID", secretRef=_named),
    "cephfs": _needs("monitors"),
    "quobyte": fields(_quobyte_registry, volume=required()),
    "downwardAPI": fields(_items(_downward_files), defaultMode=_file_mode),
    "fc": _fibre_channel,
    "flexVolume": _needs("driver", options=entries(key=holds(_is_free_option, "is in a reserved namespace"))),
    "configMap": _needs("name", defaultMode=_file_mode, items=_keys),
    "azureFile": _needs("secretName", "shareName"),
    "vsphereVolume": _needs("volumePath"),
    "photonPersistentDisk": _needs("pdID"),
    "portworxVolume": _needs("volumeID"),
    "azureDisk": fields(
        _azure_address,
        diskName=required(),
        diskURI=required(),
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Dedicated", "Managed", "Shared"),
    ),
    "storageos": fields(volumeName=required(names.dns_label), volumeNamespace=names.dns_label, secretRef=_named),
    "projected": fields(_projected_paths, defaultMode=_file_mode, sources=each(_projection)),
    "scaleIO": _needs("gateway", "system", "volumeName"),
    "csi": fields(_csi_driver, nodePublishSecretRef=_named),
    "ephemeral": fields(volumeClaimTemplate=required(_claim_template)),
    "image": fields(pullPolicy=one_of("Always", "IfNotPresent", "Never")),
}
