"""One mutation of a MutatingAdmissionPolicy: a JSON patch, or a configuration that is merged as by server-side apply.

Compare upstream's policy/mutating/patch.
"""

from collections.abc import Iterator
from typing import Any

from apiserver.admission.evaluation import Evaluate
from apiserver.catalog.schema import Form, Schema
from apiserver.cel.budget import foresee
from apiserver.cel.structs import to_json
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.patch import FailedTestError, PatchError
from apiserver.patch.apply import claims, merge
from apiserver.patch.json_patch import json_patch
from apiserver.patch.layout import Layout, layout_of
from apiserver.patch.typed import check_shape

_BYTES_PER_STEP = 10


def mutated(obj: Object, schema: Schema, mutation: Object, evaluate: Evaluate) -> Any:
    """Leaves `obj` as it is. Raises EvaluationError, OverBudgetError or PatchError."""
    foresee(len(json.encode(obj)) // _BYTES_PER_STEP)
    if mutation["patchType"] == "JSONPatch":
        return _patched(obj, to_json(evaluate(mutation["jsonPatch"]["expression"])))
    return _applied(obj, schema, to_json(evaluate(mutation["applyConfiguration"]["expression"]), "Object"))


def _patched(obj: Object, operations: list[Object]) -> Any:
    try:
        return json_patch(json.deep_copy(obj), [{"op": "", "path": "", **operation} for operation in operations])
    except FailedTestError:
        # This is how a patch says that it does not concern the object.
        return obj
    except PatchError as error:
        raise PatchError(f"JSON Patch: {error}") from None


def _applied(obj: Object, schema: Schema, configuration: Object) -> Any:
    layout = layout_of(schema)
    configuration |= {name: obj[name] for name in ("apiVersion", "kind") if name in obj}
    try:
        check_shape(schema, configuration)
        claims(layout, configuration)
    except PatchError as error:
        raise PatchError(f"error applying patch: failed to convert patch object to typed object: {error}") from None
    # Such a value would be replaced whole, and so lose what its author wrote.
    if atomics := ", ".join(_atomic_parts(layout, configuration, "")):
        why = f"may not mutate atomic arrays, maps or structs: {atomics}"
        raise PatchError(f"error applying patch: invalid ApplyConfiguration: {why}")
    return merge(layout, obj, configuration)


def _atomic_parts(layout: Layout, value: Any, path: str) -> Iterator[str]:
    if type(value) not in (list, dict) or layout.schema.form not in (Form.LIST, Form.MAP, Form.STRUCT):
        return
    if layout.container is None:
        yield path
    if type(value) is list:
        for index, item in enumerate(value):
            yield from _atomic_parts(layout.element, item, f"{path}[{index}]")
    else:
        for name in filter(layout.schema.fields.__contains__, value):
            yield from _atomic_parts(layout.children[name][1], value[name], f"{path}.{name}")
