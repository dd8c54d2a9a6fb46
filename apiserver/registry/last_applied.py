"""The hand-over between `kubectl apply` on the client's side and on the server's."""

from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.metadata import annotations
from apiserver.meta.well_known import LAST_APPLIED_ANNOTATION
from apiserver.patch import PatchError
from apiserver.patch.apply import claims
from apiserver.patch.changes import compare
from apiserver.patch.fieldsets import FieldSet, difference, union
from apiserver.patch.layout import layout_of
from apiserver.registry.calls import Call

_KUBECTL = "kubectl"
# kubectl compares the annotation with what it would write itself, and Go's JSON escapes these.
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def fields_to_take_over(call: Call, live: Object) -> FieldSet:
    """The fields that a client-side apply set and nobody has changed since. kubectl takes those without a conflict."""
    text = at(live, "metadata", "annotations", LAST_APPLIED_ANNOTATION)
    if call.field_manager != _KUBECTL or not text:
        return {}
    layout = layout_of(call.kind.schema)
    try:
        applied = json.decode(text.encode())
        if type(applied) is not dict or applied.get("apiVersion") != call.kind.api_version:
            return {}
        return difference(claims(layout, applied), union(*compare(layout, applied, live)))
    except (DecodeError, PatchError):
        return {}


def refresh(call: Call, obj: Object, config: Object) -> None:
    """Keeps the way back to client-side apply open."""
    if call.field_manager != _KUBECTL or not at(obj, "metadata", "annotations", LAST_APPLIED_ANNOTATION):
        return
    shown = json.deep_copy(config)
    (shown["metadata"].get("annotations") or {}).pop(LAST_APPLIED_ANNOTATION, None)
    text = json.encode_sorted(shown).decode().translate(_GO_ESCAPES)
    kept = {**obj["metadata"]["annotations"], LAST_APPLIED_ANNOTATION: text + "\n"}
    is_too_large = any(annotations({key: value or "" for key, value in kept.items()}))
    if is_too_large:
        del kept[LAST_APPLIED_ANNOTATION]
    obj["metadata"]["annotations"] = kept
