"""The spec of a PersistentVolumeClaim, which ephemeral volumes and StatefulSets also hold as a template."""

from apiserver.meta import Object, names
from apiserver.meta.checks import at, each, fields, one_of, required, unless_empty
from apiserver.meta.features import with_gate
from apiserver.meta.problems import Problems, forbidden, invalid, missing
from apiserver.meta.quantity import amount, round_to_milli
from apiserver.meta.selectors import label_selector

CLAIM_KIND = "PersistentVolumeClaim"
ACCESS_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def round_quantities(holder: Object, *lists: str) -> None:
    for name in lists:
        if name in holder:
            holder[name] = {resource: round_to_milli(text) for resource, text in holder[name].items()}


def default_claim_spec(spec: Object) -> None:
    spec.setdefault("volumeMode", "Filesystem")
    round_quantities(spec["resources"], "limits", "requests")


def _single_pod_mode_is_alone(modes: list[str]) -> Problems:
    if "ReadWriteOncePod" in modes and len(ACCESS_MODES.keys() & modes) > 1:
        yield forbidden("", "may not use ReadWriteOncePod with other access modes")


def _requests_storage(spec: Object) -> Problems:
    size = at(spec, "resources", "requests", "storage")
    if size is None:
        yield missing("resources[storage]")
    elif amount(size) <= 0:
        yield invalid("resources[storage]", size, "must be greater than zero")


def _core_source_is_a_claim(source: Object) -> Problems:
    if not source.get("apiGroup") and source["kind"] != CLAIM_KIND:
        yield invalid("", source["kind"], f"must be '{CLAIM_KIND}' when there is no apiGroup")


def _sources_agree(spec: Object) -> Problems:
    source = spec.get("dataSource")
    reference = spec.get("dataSourceRef")
    if source and reference:
        if reference.get("namespace"):
            yield invalid("", "dataSource", "may not be specified together with dataSourceRef.namespace")
        elif any(source[name] != reference[name] for name in ("apiGroup", "kind", "name")):
            yield invalid("", "dataSource", "must match dataSourceRef")


access_modes = required(each(one_of(*ACCESS_MODES), indexed=False), _single_pod_mode_is_alone)
volume_mode = one_of("Block", "Filesystem")
_data_source = fields(
    _core_source_is_a_claim,
    name=required(),
    kind=required(),
    apiGroup=unless_empty(names.dns_subdomain),
    namespace=unless_empty(names.dns_label),
)
claim_spec = fields(
    _requests_storage,
    _sources_agree,
    accessModes=access_modes,
    selector=label_selector,
    storageClassName=unless_empty(names.dns_subdomain),
    volumeMode=volume_mode,
    dataSource=_data_source,
    dataSourceRef=_data_source,
    volumeAttributesClassName=with_gate("VolumeAttributesClass", unless_empty(names.dns_subdomain)),
)
