"""The annotations that mean something on a pod. Most are older spellings of what is now a field."""

import re
from collections.abc import Iterator

from apiserver.apis.shared.pod.affinity import tolerations
from apiserver.apis.shared.pod.security import app_armor_profile
from apiserver.apis.shared.pod.spec import (
    APP_ARMOR_PREFIX,
    POD_SECCOMP_ANNOTATION,
    SECCOMP_PREFIX,
    containers,
    is_windows,
    located_containers,
)
from apiserver.apis.shared.pod.volume_sources import descending_path
from apiserver.catalog.builtin import schema_named
from apiserver.catalog.normalise import normalise
from apiserver.catalog.scalars import MismatchError
from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.checks import Check, at
from apiserver.meta.features import feature_is_on
from apiserver.meta.problems import Problems, forbidden, invalid, under
from apiserver.meta.well_known import DELETION_COST_ANNOTATION, MIRROR_ANNOTATION

_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"
_is_plain_integer = re.compile(r"0|[1-9][0-9]{0,9}|-[0-9]{1,64}").fullmatch
_LOCAL = "localhost/"
_APP_ARMOR_TYPES = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}
_SECCOMP_TYPES = {**_APP_ARMOR_TYPES, "docker/default": "RuntimeDefault"}


def _profile(text: str, types: dict[str, str]) -> Object | None:
    if text.startswith(_LOCAL):
        return {"type": "Localhost", "localhostProfile": text.removeprefix(_LOCAL)}
    return {"type": types[text]} if text in types else None


def deletion_cost(text: str) -> int | None:
    """None unless the annotation's value is valid."""
    return int(text) if _is_plain_integer(text) and -(2**31) <= int(text) < 2**31 else None


def check_annotations(annotations: dict[str, str], spec: Object) -> Problems:
    if "kubernetes.io/" not in "".join(annotations):
        return
    known = {container["name"] for container in containers(spec)} if has_profiles(annotations) else ()
    for key, text in annotations.items():
        if key == MIRROR_ANNOTATION and "nodeName" not in spec:
            yield invalid(f"[{key}]", text, "a mirror pod must have spec.nodeName")
        elif key == _TOLERATIONS and text:
            yield from encoded_list(key, text, "PodSpec", tolerations)
        elif key == DELETION_COST_ANNOTATION and feature_is_on("PodDeletionCost") and deletion_cost(text) is None:
            yield invalid(f"[{key}]", text, "must be a 32-bit integer")
        elif key == POD_SECCOMP_ANNOTATION or key.startswith(SECCOMP_PREFIX):
            if not (profile := _profile(text, _SECCOMP_TYPES)):
                yield invalid(key, text, "must be a valid seccomp profile")
            else:
                yield from under(key, descending_path(profile.get("localhostProfile", "")))
        elif key.startswith(APP_ARMOR_PREFIX):
            if (name := key.removeprefix(APP_ARMOR_PREFIX)) not in known:
                yield invalid(f"[{key}]", name, "container not found")
            if text and not _profile(text, _APP_ARMOR_TYPES):
                yield invalid(f"[{key}]", text, "must be a valid AppArmor profile")


def encoded_list(key: str, text: str, spec_type: str, check: Check) -> Problems:
    """Checks an annotation that holds, as JSON, the list that its last word names in a spec."""
    schema = schema_named(f"core.v1.{spec_type}").fields[key.rpartition("/")[2]].schema
    try:
        decoded = json.decode(text.encode())
        return under(key, check(normalise(schema, [] if decoded is None else decoded)))
    except (DecodeError, MismatchError) as error:
        return [invalid("", key, str(error))]


def check_annotation_update(annotations: dict[str, str], old: dict[str, str]) -> Problems:
    for key in annotations.keys() | old.keys():
        if annotations.get(key) != old.get(key) and (key == MIRROR_ANNOTATION or key.startswith(APP_ARMOR_PREFIX)):
            yield forbidden(f"[{key}]", "may not be added, changed or removed")


def has_profiles(annotations: dict[str, str]) -> bool:
    """Whether any key may be one of the old ways to give security settings. Nearly no pod has one."""
    return "security." in "".join(annotations)


def profiles_match_fields(annotations: dict[str, str], spec: Object) -> Problems:
    """Paths are relative to the spec."""

    def compare(key: str, types: dict[str, str], path: str, field: Object | None) -> Problems:
        if field and key in annotations and field["type"] in ("Localhost", *types.values()):
            stated = _profile(annotations[key], types) or {}
            if stated.get("type") != field["type"]:
                yield forbidden(f"{path}.type", f"must match the annotation {key}")
            elif field["type"] == "Localhost" and stated != field:
                yield forbidden(f"{path}.localhostProfile", f"must match the annotation {key}")

    of_pod = spec["securityContext"]
    yield from compare(
        POD_SECCOMP_ANNOTATION, _SECCOMP_TYPES, "securityContext.seccompProfile", of_pod.get("seccompProfile")
    )
    for path, container in located_containers(spec):
        name = container["name"]
        own = container.get("securityContext", {})
        path = f"{path}.securityContext"
        yield from compare(SECCOMP_PREFIX + name, _SECCOMP_TYPES, f"{path}.seccompProfile", own.get("seccompProfile"))
        if not is_windows(spec):
            profile = own.get("appArmorProfile", of_pod.get("appArmorProfile"))
            yield from compare(APP_ARMOR_PREFIX + name, _APP_ARMOR_TYPES, f"{path}.appArmorProfile", profile)


def adopt_app_armor(annotations: dict[str, str], spec: Object) -> Iterator[str]:
    """Copies a new pod's AppArmor annotations into fields, and yields the key of each that was needed."""
    if not has_profiles(annotations):
        return
    for container in containers(spec):
        key = APP_ARMOR_PREFIX + container["name"]
        if key in annotations and not is_windows(spec) and not at(container, "securityContext", "appArmorProfile"):
            profile = _profile(annotations[key], _APP_ARMOR_TYPES)
            if not profile or app_armor_profile(profile):
                yield key
            elif profile != spec["securityContext"].get("appArmorProfile"):
                container.setdefault("securityContext", {})["appArmorProfile"] = profile
                yield key


def annotate_app_armor(metadata: Object, spec: Object) -> None:
    """Copies a new pod's AppArmor fields into annotations, for kubelets that know only those."""
    for container in () if is_windows(spec) else containers(spec):
        profile = at(container, "securityContext", "appArmorProfile") or spec["securityContext"].get("appArmorProfile")
        spellings = {kind: text for text, kind in _APP_ARMOR_TYPES.items()}
        if profile and "localhostProfile" in profile:
            spellings["Localhost"] = _LOCAL + profile["localhostProfile"]
        if profile and (text := spellings.get(profile["type"])):
            metadata.setdefault("annotations", {}).setdefault(APP_ARMOR_PREFIX + container["name"], text)
