"""The patch, of each type, that takes an object to a mutation of it. Each is written as one client or another would."""

from apiserver.catalog.schema import ANY, Field
from tests.differential.mutations import mutated


def merge_patch(random, schema, obj, mutations):
    return _merge_diff(obj, mutated(obj, mutations))


def _merge_diff(old, new):
    if type(old) is not dict or type(new) is not dict:
        return new
    changed = {name: _merge_diff(old.get(name), value) for name, value in new.items() if _differs(old, name, value)}
    return changed | {name: None for name in old if name not in new}


def _differs(old, name, value):
    return name not in old or old[name] != value


def json_patch(random, schema, obj, mutations):
    operations = []
    for verb, path, value in mutations:
        pointer = _pointer(path)
        if random.random() < 0.1:
            operations.append({"op": "test", "path": pointer, "value": _value_at(obj, path)})
        match verb:
            case "set":
                operations.append({"op": random.choice(["add", "replace"]), "path": pointer, "value": value})
            case "drop":
                operations.append({"op": "remove", "path": pointer})
            case "repeat":
                operations.append({"op": "copy", "from": pointer, "path": _pointer((*path[:-1], "-"))})
            case "append":
                operations.append({"op": "add", "path": f"{pointer}/{random.choice(['-', 0, -1])}", "value": value})
            case "rename":
                operations.append({"op": "move", "from": pointer, "path": _pointer((*path[:-1], value))})
    return operations


def _pointer(path):
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def _value_at(value, path):
    try:
        for step in path:
            value = value[step]
    except LookupError:
        return None
    return value


def strategic_patch(random, schema, obj, mutations):
    return _strategic_diff(random, schema, obj, mutated(obj, mutations))


def _strategic_diff(random, schema, old, new, *, retains_keys=False):
    patch = {name: None for name in old if name not in new}
    for name, value in sorted(new.items()):
        if not _differs(old, name, value):
            continue
        field = schema.fields.get(name) or Field(name, schema.items or ANY)
        previous = old.get(name)
        retains = "retainKeys" in field.patch_strategy
        if type(previous) is type(value) is dict and field.patch_strategy != "replace":
            if random.random() < 0.05:
                patch[name] = {**value, "$patch": "replace"}
            else:
                patch[name] = _strategic_diff(random, field.schema, previous, value, retains_keys=retains)
        elif type(previous) is type(value) is list and "merge" in field.patch_strategy:
            patch |= _list_diff(random, field, previous, value)
        else:
            patch[name] = value
    if retains_keys and random.random() < 0.7:
        patch["$retainKeys"] = sorted(new)
    return patch


def _list_diff(random, field, old, new):
    name, key = field.name, field.merge_key
    if not key:
        added = [item for item in new if item not in old]
        patch = {name: added, f"$deleteFromPrimitiveList/{name}": [item for item in old if item not in new]}
        return {part: items for part, items in patch.items() if items} | _order(random, name, new)
    style = random.random()
    if style < 0.1:
        return {name: [*new, {"$patch": "replace"}]}
    if style < 0.2 or not all(type(item) is dict and key in item for item in (*old, *new)):
        return {name: new}
    items = []
    for item in new:
        previous = next((each for each in old if each[key] == item[key]), None)
        if previous is None:
            items.append(item)
        elif previous != item or random.random() < 0.1:
            retains = "retainKeys" in field.patch_strategy
            items.append(_strategic_diff(random, field.schema.items, previous, item, retains_keys=retains))
            items[-1][key] = item[key]
    keys = [item[key] for item in new]
    items += [{key: item[key], "$patch": "delete"} for item in old if item[key] not in keys]
    return {name: items} | _order(random, name, [{key: each} for each in keys])


def _order(random, name, order):
    """As kubectl gives it, or absent, or that of a client that knows only some items, or has them in another order."""
    style = random.random()
    if style < 0.3:
        return {}
    if style < 0.45:
        order = [item for item in order if random.random() < 0.7]
    elif style < 0.6:
        order = random.sample(order, len(order))
    return {f"$setElementOrder/{name}": order}


def part_of(random, layout, value):
    """A configuration that sets some of an object's fields, to the values that they have."""
    if type(value) is not layout.container:
        return value
    if layout.container is dict:
        kept = [name for name in value if random.random() < 0.6]
        return {name: part_of(random, layout.children[name][1], value[name]) for name in kept}
    items = [item for item in value if random.random() < 0.7]
    if not layout.keys:
        return items
    return [
        part_of(random, layout.item, item) | {key: item[key] for key in layout.keys if key in item} for item in items
    ]


MAKERS = {"merge": merge_patch, "json": json_patch, "strategic": strategic_patch}
