"""Validates a CustomResourceDefinition.

Upstream reports on its internal form, where what all versions have in common stands once, at the top of the spec.
So a schema's problems are under `spec.validation` unless the versions' schemas differ.
"""

import base64
from collections.abc import Iterator
from typing import Any

from cryptography import x509

from apiserver.apis.shared.client_config import client_config
from apiserver.catalog.custom import PRESERVES, RULES
from apiserver.catalog.custom_formats import format_test
from apiserver.codec.json import encode_sorted, is_same
from apiserver.crds.definitions.conditions import APPROVAL, ESTABLISHED, approval
from apiserver.crds.definitions.schema_checks import schema_problems
from apiserver.crds.definitions.structural import descendants
from apiserver.crds.resources.conversion import REVIEW_VERSIONS
from apiserver.crds.resources.expressions import follow
from apiserver.meta import Object, names
from apiserver.meta.checks import (
    Check,
    all_of,
    at,
    each,
    fields,
    holds,
    immutable,
    max_items,
    one_of,
    required,
    unless_empty,
)
from apiserver.meta.conditions import is_true
from apiserver.meta.problems import Path, Problems, dotted, duplicate, forbidden, invalid, missing, too_many, under

_MOST_SELECTABLE_FIELDS = 8
_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_COLUMN_FORMATS = ("byte", "date", "date-time", "double", "float", "int32", "int64", "password")
# With /status, the root may have no keyword that could tie the status to the rest.
_BESIDE_STATUS = {
    *("description", "type", "format", "title", "externalDocs", "example", "required", "items", "properties"),
    *("maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum", "multipleOf", "maxLength", "minLength", "pattern"),
    *("maxItems", "minItems", "uniqueItems", PRESERVES, RULES),
}

_label = unless_empty(names.dns_1035_label)
_kind = unless_empty(lambda kind: names.dns_1035_label(kind.lower()))


def _list_kind_differs(given: Object) -> Problems:
    if given["kind"] and given["kind"] == given.get("listKind"):
        yield invalid("listKind", given["kind"], "kind and listKind may not be the same")


NAMES = fields(
    _list_kind_differs,
    plural=_label,
    singular=_label,
    kind=_kind,
    listKind=_kind,
    shortNames=each(names.dns_1035_label),
    categories=each(names.dns_1035_label),
)


def _among(values: tuple[str, ...]) -> Check:
    return holds(values.__contains__, f"must be one of {', '.join(values)}")


def _path_under(*tops: str) -> Check:
    return holds(lambda path: path.startswith(tops), f"should be a json path that starts with {' or '.join(tops)}")


_SUBRESOURCES = fields(
    scale=fields(
        specReplicasPath=required(_path_under(".spec.")),
        statusReplicasPath=required(_path_under(".status.")),
        labelSelectorPath=unless_empty(_path_under(".spec.", ".status.")),
    )
)
# Serving a version, or compiling a column, is work on the event loop. Real definitions have a few dozen at most.
_WITHIN_LIMITS = all_of(max_items(200), each(fields(additionalPrinterColumns=max_items(500))))
_column_path = required(_path_under("."))
_COLUMNS = each(
    fields(
        lambda column: under("JSONPath", _column_path(column["jsonPath"])),
        name=required(),
        type=required(_among(_COLUMN_TYPES)),
        format=_among(_COLUMN_FORMATS),
    )
)


def _deprecation(version: Object) -> Problems:
    text = version.get("deprecationWarning")
    if text is not None and not version.get("deprecated"):
        yield invalid("deprecationWarning", text, "can only be set for deprecated versions")
    elif text is not None and not (0 < len(text.encode()) <= 256 and text.isprintable()):
        yield invalid("deprecationWarning", text, "must be from 1 to 256 printable characters")


_each_version = each(fields(_deprecation, name=names.dns_1035_label))


def _versions(spec: Object) -> Problems:
    versions = spec["versions"] or []
    listed = [version["name"] for version in versions]
    yield from under("versions", _each_version(versions))
    if listed:
        yield from under("version", _label(listed[0]))
    if len(set(listed)) < len(listed):
        yield invalid("versions", listed, "must contain unique version names")
    if sum(version["storage"] for version in versions) != 1:
        yield invalid("versions", listed, "must have exactly one version marked as storage version")
    for index, version in enumerate(versions):
        if _schema(version) is None:
            yield missing(f"versions[{index}].schema.openAPIV3Schema")


def _review_versions(versions: list[str]) -> Problems:
    first: dict[str, int] = {}
    for index, name in enumerate(versions):
        repeats = [invalid("", name, "duplicate version")] if first.setdefault(name, index) != index else []
        yield from under(f"[{index}]", repeats or names.dns_1035_label(name))
    if not set(versions) & set(REVIEW_VERSIONS):
        yield invalid("", versions, f"must include at least one of {', '.join(REVIEW_VERSIONS)}")


def _webhook(conversion: Object) -> Problems:
    webhook = conversion.get("webhook", {})
    parts = {"webhookClientConfig": webhook.get("clientConfig")}
    parts["conversionReviewVersions"] = webhook.get("conversionReviewVersions")
    if conversion["strategy"] == "Webhook":
        return fields(webhookClientConfig=required(client_config), conversionReviewVersions=required(_review_versions))(
            parts
        )
    why = "should not be set when strategy is not set to Webhook"
    return [forbidden(name, why) for name, value in parts.items() if value is not None]


_dotted = holds(lambda group: "." in group, "should be a domain with at least one dot")
_SPEC = fields(
    _versions,
    lambda spec: under("names", NAMES(spec["names"])),
    group=required(lambda group: names.dns_subdomain(group) or _dotted(group)),
    scope=required(one_of("Cluster", "Namespaced")),
    names=fields(plural=required(), singular=required(), kind=required(), listKind=required()),
    conversion=fields(_webhook, strategy=required(one_of("None", "Webhook"))),
)


def definition_problems(obj: Object, old: Object | None) -> Problems:
    spec = obj["spec"]
    if excess := under("spec.versions", _WITHIN_LIMITS(spec["versions"] or [])):
        yield from excess
        return
    yield from under("spec", _SPEC(spec))
    yield from under("spec", _per_version(spec, old))
    yield from under("status.storedVersions", _stored_versions(obj["status"]["storedVersions"], spec["versions"] or []))
    yield from _approval(obj, old)
    if spec.get("preserveUnknownFields"):
        if not at(old, "spec", "preserveUnknownFields"):
            yield invalid("spec.preserveUnknownFields", True, f"cannot be true: set {PRESERVES} in the schema instead")
        if spec["conversion"]["strategy"] != "None":
            yield invalid("spec.conversion.strategy", spec["conversion"]["strategy"], "must be None if fields are kept")
    if old is not None:
        yield from _update_problems(obj, old)
        return
    for key in ("name", "generateName"):
        if (name := obj["metadata"].get(key)) and name != f"{spec['names']['plural']}.{spec['group']}":
            yield invalid(f"metadata.{key}", name, 'must be spec.names.plural+"."+spec.group')


def _update_problems(obj: Object, old: Object) -> Problems:
    yield from immutable("spec.group", "spec.names.plural")(obj, old)
    if is_true(old, ESTABLISHED):
        yield from immutable("spec.scope", "spec.names.kind")(obj, old)
        if _has_broken_bundle(obj) and not _has_broken_bundle(old):
            yield invalid("spec.conversion.webhookClientConfig.caBundle", "", "holds no PEM certificate")


def _has_broken_bundle(obj: Object) -> bool:
    if not (bundle := at(obj, "spec", "conversion", "webhook", "clientConfig", "caBundle")):
        return False
    try:
        return not x509.load_pem_x509_certificates(base64.b64decode(bundle))
    except ValueError:
        return True


def _approval(obj: Object, old: Object | None) -> Problems:
    def reason(definition: Object | None) -> Any:
        verdict = definition and approval(obj["spec"]["group"], definition["metadata"].get("annotations", {}))
        return verdict and (verdict["reason"], verdict["message"] if verdict["status"] == "False" else "")

    if (verdict := reason(obj)) and verdict != reason(old):
        field = f"metadata.annotations[{APPROVAL}]"
        if verdict[0] == "MissingAnnotation":
            yield missing(field, verdict[1])
        elif verdict[0] == "InvalidAnnotation":
            yield invalid(field, obj["metadata"]["annotations"][APPROVAL], verdict[1])


def _stored_versions(stored: list[str] | None, versions: list[Object]) -> Problems:
    if not stored:
        yield invalid("", stored, "must have at least one stored version")
        return
    unclaimed = set(stored)
    for version in versions:
        if version["storage"] and version["name"] not in unclaimed:
            yield invalid("", stored, f"must have the storage version {version['name']}")
        unclaimed.discard(version["name"])
    declared = {version["name"] for version in versions}
    for index, name in enumerate(stored):
        if name not in declared:
            yield invalid(f"[{index}]", name, "must appear in spec.versions while objects may be stored in it")


def _schema(version: Object) -> Object | None:
    schema: Object | None = at(version, "schema", "openAPIV3Schema")
    return schema


def _placed(versions: list[Object], key: str, shared: str = "") -> list[tuple[str, list[Object]]]:
    """Each path under which one part of the versions is reported, with the versions that it stands for."""
    if versions and all(is_same(version.get(key), versions[0].get(key)) for version in versions[1:]):
        return [(shared or key, versions)] if key in versions[0] else []
    return [(f"versions[{index}].{key}", [version]) for index, version in enumerate(versions) if key in version]


def _per_version(spec: Object, old: Object | None) -> Problems:
    versions = spec["versions"] or []
    accepted = {encode_sorted(_schema(version)) for version in at(old, "spec", "versions") or ()}
    for path, group in _placed(versions, "schema", "validation"):
        if (schema := _schema(group[0])) is None:
            continue
        found = [] if (stored := encode_sorted(schema)) in accepted else list(schema_problems(stored))
        if any("status" in version.get("subresources", ()) for version in group):
            if schema.get("type", "object") != "object":
                found.append(invalid("type", schema["type"], "must be object if the status subresource is enabled"))
            elif extra := sorted(schema.keys() - _BESIDE_STATUS):
                found.append(invalid("", extra, "are not allowed at the root if the status subresource is enabled"))
        yield from under(f"{path}.openAPIV3Schema", found)
    for key, check in (("subresources", _SUBRESOURCES), ("additionalPrinterColumns", _COLUMNS)):
        for path, group in _placed(versions, key):
            yield from under(path, check(group[0][key]))
    for path, group in _placed(versions, "selectableFields"):
        found = [problem for version in group for problem in _selectable(version["selectableFields"], _schema(version))]
        yield from under(path, {problem[:2]: problem for problem in found}.values())


def _selectable(declared: list[Object], schema: Object | None) -> Problems:
    if schema is None:
        yield invalid("", "", "may only be set together with a schema")
        return
    seen = set()
    for index, entry in enumerate(declared):
        path = entry["jsonPath"]
        field = f"[{index}].jsonPath"
        try:
            if "[" in path:
                raise ValueError("array notation is not allowed")
            target = follow(schema, path)[1]
        except ValueError as error:
            yield invalid(field, path, f"is an invalid path: {error}")
            continue
        if not path:
            yield missing(field)
            continue
        if path.split(".")[1] == "metadata" or target.get("type") not in ("string", "boolean", "integer"):
            yield invalid(field, path, "must point to a string, boolean or integer outside the metadata")
        if path in seen:
            yield duplicate(field, path)
        seen.add(path)
    if len(seen) > _MOST_SELECTABLE_FIELDS:
        yield too_many("", len(seen), _MOST_SELECTABLE_FIELDS)


def unknown_formats(obj: Object) -> Iterator[str]:
    for version in obj["spec"]["versions"] or ():
        for node in descendants(_schema(version) or {}):
            if node.get("type") == "string" and "format" in node and not format_test(node["format"]):
                yield node["format"]


def empty_keyword_problems(path: Path, obj: Object) -> Problems:
    """For a keyword of a schema that was sent as an empty list or map."""
    if path[:2] != ("spec", "versions") or path[3:5] != ("schema", "openAPIV3Schema"):
        return
    versions = obj["spec"]["versions"] or []
    index = int(path[2])
    keyword = path[-1]
    if index >= len(versions) or (keyword != "dependencies" and len(path) > 6):
        return
    is_shared = all(version.get("schema") == versions[0].get("schema") for version in versions)
    root = "spec.validation.openAPIV3Schema" if is_shared else f"spec.versions[{index}].schema.openAPIV3Schema"
    if keyword == "dependencies":
        yield forbidden(f"{root}.{dotted(path[5:])}", "is not supported")
    if len(path) == 6 and keyword not in _BESIDE_STATUS and "status" in versions[index].get("subresources", ()):
        yield invalid(root, [keyword], "are not allowed at the root if the status subresource is enabled")
