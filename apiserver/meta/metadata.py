"""The validation that every object's metadata gets."""

from apiserver.meta import Object
from apiserver.meta.checks import Check, fields, immutable, non_negative
from apiserver.meta.names import dns_label, labels, path_segment, qualified_name
from apiserver.meta.problems import Problems, forbidden, invalid, missing, quote, too_long, under

ANNOTATION_BYTES = 256 * 1024
ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"
# In the spec of a namespace, until its content is gone.
NAMESPACE_CONTENT = "kubernetes"


def annotations(mapping: dict[str, str]) -> Problems:
    size = 0
    for key, value in mapping.items():
        yield from qualified_name(key.lower())
        size += len(key) + len(value.encode())
    if size > ANNOTATION_BYTES:
        yield too_long("", ANNOTATION_BYTES)


def _owner_references(owners: list[Object]) -> Problems:
    for owner in owners:
        api_version = owner["apiVersion"]
        if api_version.count("/") > 1 or not api_version.rpartition("/")[2]:
            yield invalid("apiVersion", api_version, "version must not be empty")
        for key in ("kind", "name", "uid"):
            if not owner[key]:
                yield invalid(key, "", "must not be empty")
        if (api_version, owner["kind"]) == ("v1", "Event"):
            yield invalid("", owner, "an Event is disallowed from being an owner")
    if len(owners) > 1 and sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield invalid("", owners, "Only one reference can have Controller set to true")


def _finalizers(names: list[str]) -> Problems:
    for name in names:
        yield from qualified_name(name)
    if ORPHAN in names and FOREGROUND in names:
        yield invalid("", names, f"finalizer {ORPHAN} and {FOREGROUND} cannot be both set")


_COMMON = fields(
    namespace=dns_label,
    generation=non_negative,
    labels=labels,
    annotations=annotations,
    ownerReferences=_owner_references,
    finalizers=_finalizers,
)
_CHANGEABLE = ("labels", "annotations", "ownerReferences", "finalizers", "generateName")
_FIXED = immutable("uid", "deletionTimestamp", "deletionGracePeriodSeconds")


def _only_labels_and_annotations(metadata: Object) -> Problems:
    others = (name for name, value in metadata.items() if name not in ("labels", "annotations") and value is not None)
    return [forbidden("uID" if name == "uid" else name, "cannot be set in a claim's template") for name in others]


# What a template for other objects may carry.
template_metadata = fields(labels=labels, annotations=annotations)
claim_template_metadata = fields(_only_labels_and_annotations, labels=labels, annotations=annotations)


def check_metadata(metadata: Object, name_rule: Check, old: Object | None = None) -> Problems:
    """An update has only those fields checked that it changes."""
    if old:
        metadata = {
            name: metadata[name] for name in _CHANGEABLE if name in metadata and metadata[name] != old.get(name)
        }
    elif name := metadata.get("name"):
        yield from under("name", list(name_rule(name)) or path_segment(name))
    else:
        yield missing("name", "name or generateName is required")
    if prefix := metadata.get("generateName"):
        # A generated suffix follows, so the prefix may end in a dash.
        completed = prefix[:-1] + "a" if len(prefix) > 1 and prefix.endswith("-") else prefix
        yield from under("generateName", name_rule(completed))
    yield from _COMMON(metadata)


def check_metadata_update(metadata: Object, old: Object) -> Problems:
    if "deletionTimestamp" in old:
        added = sorted({*metadata.get("finalizers", ())} - {*old.get("finalizers", ())})
        if added:
            why = f"no new finalizers can be added if the object is being deleted; these are new: {quote(added)}"
            yield forbidden("finalizers", why)
    yield from _FIXED(metadata, old)
