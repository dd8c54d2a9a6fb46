"""Whether a schema is structural: each value has a type, and allOf, anyOf, oneOf and not only add constraints."""

from collections.abc import Iterator

from apiserver.catalog.custom import EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVES, RULES, part
from apiserver.cel.patterns import pattern
from apiserver.meta import Object
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under

_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]
_BARE_KEYWORDS = frozenset({"type", "description", "format"})
_SCALAR_TYPES = ("string", "integer", "boolean", "number")
_JUNCTORS = ("allOf", "anyOf", "oneOf", "not")
# Besides `properties`, the keywords that hold schemas.
_OTHER_HOLDERS = ("items", "additionalProperties", *_JUNCTORS)
_NOT_IN_JUNCTORS = (
    *("type", "additionalProperties", "default", "title", "description", "nullable"),
    *(PRESERVES, EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, RULES),
)


def members(schema: Object) -> Iterator[tuple[str, Object]]:
    """The schemas of a value's parts, each with its path."""
    for name, inner in schema.get("properties", {}).items():
        yield f"properties[{name}]", inner
    for keyword in ("items", "additionalProperties"):
        if (inner := part(schema, keyword)) is not None:
            yield keyword, inner


def branches(schema: Object) -> list[tuple[str, Object]]:
    """The further schemas of the value itself."""
    found = []
    for keyword in _JUNCTORS:
        if keyword == "not" and keyword in schema:
            found.append((keyword, schema[keyword]))
        elif keyword in schema:
            found += [(f"{keyword}[{index}]", inner) for index, inner in enumerate(schema[keyword])]
    return found


def notable_members(schema: Object) -> list[tuple[str, Object]]:
    """Without the bare scalars, which are most of a real schema, and in which nothing can be wrong."""
    found = []
    for name, inner in schema.get("properties", {}).items():
        if not (inner.keys() <= _BARE_KEYWORDS and inner.get("type") in _SCALAR_TYPES):
            found.append((f"properties[{name}]", inner))
    for keyword in ("items", "additionalProperties"):
        if keyword in schema and (inner := part(schema, keyword)) is not None:
            found.append((keyword, inner))
    return found


def descendants(schema: Object) -> Iterator[Object]:
    pending = [schema]
    while pending:
        yield (node := pending.pop())
        if "properties" in node:
            pending += node["properties"].values()
        if not node.keys().isdisjoint(_OTHER_HOLDERS):
            pending += [inner for keyword in ("items", "additionalProperties") if (inner := part(node, keyword))]
            pending += [inner for _, inner in branches(node)]


def structural_problems(root: Object) -> Problems:
    yield from _structure(root, is_root=True)
    for _, branch in branches(root):
        yield from _only_in_branch(branch, root)
    if "additionalProperties" in root:
        yield forbidden("additionalProperties", "must not be used at the root")
    if root.get("type", "object") != "object":
        yield invalid("type", root["type"], "must be object at the root")
    metadata = root.get("properties", {}).get("metadata", {})
    extra = metadata.keys() - {"type", "default", "properties", "example", "externalDocs"}
    if extra or metadata.get("properties", {}).keys() - {"name", "generateName"}:
        yield forbidden("properties[metadata]", "must not specify anything other than name and generateName")


def has_type(schema: Object, wanted: str, why: str) -> Problems:
    if schema.get("type") != wanted:
        detail = f"must be {wanted} {why}"
        yield invalid("type", schema["type"], detail) if "type" in schema else missing("type", detail)


def _structure(schema: Object, *, is_root: bool = False) -> Problems:
    for path, inner in notable_members(schema):
        yield from under(path, _structure(inner))
    yield from _constraints(schema, may_be_int_or_string=True, in_first_of_all=True)
    if schema.get("type") == "array" and "items" not in schema:
        yield missing("items", "must be specified")
    if schema.get(INT_OR_STRING):
        why = f"must be false if {INT_OR_STRING} is true"
        yield from (invalid(keyword, True, why) for keyword in (PRESERVES, EMBEDDED) if schema.get(keyword))
    if schema.get(EMBEDDED):
        yield from has_type(schema, "object", f"if {EMBEDDED} is true")
        if "additionalProperties" in schema:
            yield forbidden("additionalProperties", f"must not be used if {EMBEDDED} is set")
        if "properties" not in schema and not schema.get(PRESERVES):
            yield missing("properties", f"must not be empty if {EMBEDDED} is true without {PRESERVES}")
    elif not ("type" in schema or schema.get(INT_OR_STRING) or schema.get(PRESERVES)):
        yield missing("type", "must not be empty")
    if is_root or schema.get(EMBEDDED):
        for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
            if (given := schema.get("properties", {}).get(name, {"type": wanted}).get("type", "")) != wanted:
                yield invalid(f"properties[{name}].type", given, f"must be {wanted}")


def _constraints(schema: Object, *, may_be_int_or_string: bool = False, in_first_of_all: bool = False) -> Problems:
    """The one use of `type` in a branch is the anyOf that spells out int-or-string, perhaps inside allOf[0]."""
    is_spelled_out = may_be_int_or_string and schema.get("anyOf") == _INT_OR_STRING
    for path, branch in branches(schema):
        if not (is_spelled_out and path.startswith("anyOf")):
            yield from under(path, _branch(branch, may_be_int_or_string=in_first_of_all and path == "allOf[0]"))
    if "pattern" in schema:
        try:
            pattern(schema["pattern"])
        except ValueError as error:
            yield invalid("pattern", schema["pattern"], f"must be a valid regular expression, but isn't: {error}")


def _branch(schema: Object, *, may_be_int_or_string: bool = False) -> Problems:
    yield from _constraints(schema, may_be_int_or_string=may_be_int_or_string)
    for path, inner in members(schema):
        if path != "additionalProperties":
            yield from under(path, _branch(inner))
    for keyword in _NOT_IN_JUNCTORS:
        if keyword in schema and (keyword, schema[keyword]) != ("additionalProperties", False):
            yield forbidden(keyword, "must be undefined to be structural")
    if "metadata" in schema.get("properties", ()):
        yield forbidden("properties[metadata]", "must not be specified in a nested context")


def _only_in_branch(branch: Object, schema: Object) -> Problems:
    for _, deeper in branches(branch):
        yield from _only_in_branch(deeper, schema)
    for path, inner in members(branch):
        is_property = path.startswith("properties[")
        name = path.removeprefix("properties[").removesuffix("]")
        declared = schema.get("properties", {}).get(name) if is_property else part(schema, path)
        if declared is not None:
            yield from under(path, _only_in_branch(inner, declared))
        elif path != "additionalProperties":
            yield missing(path, "because allOf, anyOf, oneOf or not mentions it")
