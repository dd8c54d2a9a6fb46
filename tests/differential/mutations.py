"""Small changes to an object, chosen by its schema."""

import copy
import json
from contextlib import suppress
from typing import Any, NamedTuple

from apiserver.catalog.schema import Form
from tests.differential.values import places

# The rest of the metadata belongs to the server, or chooses where the request goes.
_OPEN_METADATA = ("name", "labels", "annotations", "finalizers", "ownerReferences", "generation")
# Every kind shares the rules for metadata, so it gets few of each kind's cases.
_METADATA_SHARE = 0.06
_ADDITION_SHARE = 0.3


class Mutation(NamedTuple):
    verb: str
    path: tuple
    value: Any = None

    def __str__(self):
        shown = "" if self.verb in ("drop", "repeat") else " " + brief(self.value)
        return f"{self.verb} {dotted(self.path)}{shown}"

    def apply(self, obj):
        """Does nothing where an earlier mutation has taken its place away."""
        *steps, last = self.path
        with suppress(LookupError, TypeError, AttributeError):
            for step in steps:
                obj = obj[step]
            match self.verb:
                case "set":
                    obj[last] = copy.deepcopy(self.value)
                case "drop":
                    del obj[last]
                case "repeat":
                    obj.append(copy.deepcopy(obj[last]))
                case "append":
                    obj[last].append(copy.deepcopy(self.value))
                case "rename":
                    obj[self.value] = obj.pop(last)


def brief(value, longest=200):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    for length in (1100, 254, 64, 63):
        text = text.replace("x" * length, f"x*{length}")
    return text if len(text) <= longest else text[:longest] + "…"


def dotted(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def mutated(obj, mutations):
    result = json.loads(json.dumps(obj))
    for mutation in mutations:
        mutation.apply(result)
    return result


def _is_open(path):
    if path[0] == "metadata":
        return len(path) > 1 and path[1] in _OPEN_METADATA
    return path[0] not in ("apiVersion", "kind")


class Mutator:
    """Chooses mutations of one object. Nine in ten are of a part that `is_of_interest`, given its path."""

    def __init__(self, values, schema, obj, is_of_interest, *, is_configuration=False):
        self._values = values
        # What an apply leaves out, or gives as null, is where its rules lie.
        self._drop_weight, self._null_weight = (70, 25) if is_configuration else (20, 2)
        present = list(places(schema, obj))
        absent = [
            ((*path, name), field.schema, (struct.name, name), None)
            for path, struct, _, value in present
            if struct.form is Form.STRUCT and value is not None
            for name, field in struct.fields.items()
            if name not in value
        ]
        self._present, self._absent = ([p for p in found if p[0] and _is_open(p[0])] for found in (present, absent))
        self._maps = {path: owner for path, schema, owner, _ in present if schema.form is Form.MAP}
        self._is_of_interest = is_of_interest

    def choose(self, random):
        return [self._one(random) for _ in range(1 if random.random() < 0.8 else 2)]

    def _one(self, random):
        candidates = self._absent if random.random() < _ADDITION_SHARE else self._present
        in_metadata, focused = random.random() < _METADATA_SHARE, random.random() < 0.9

        def fits(path):
            return (
                in_metadata
                if path[0] == "metadata"
                else not in_metadata and (not focused or self._is_of_interest(path))
            )

        fitting = [p for p in candidates if fits(p[0])] or [p for p in self._present + self._absent if fits(p[0])]
        return self._change(random, *random.choice(fitting or self._present))

    def _change(self, random, path, schema, owner, value):
        def plausible():
            return Mutation("set", path, self._values.plausible(random, schema, owner))

        def awkward():
            return Mutation("set", path, self._values.awkward(random, schema))

        def emptied():
            return Mutation("set", path, [] if schema.form is Form.LIST else {})

        def grown():
            item = self._values.plausible(random, schema.items, (*owner, "item"))
            if schema.form is Form.LIST:
                return Mutation("append", path, item)
            return Mutation("set", (*path, self._values.key(random, owner)), item)

        weights = {plausible: 25 if value is not None else 70}
        weights |= {emptied: 20} if schema.form in (Form.STRUCT, Form.LIST, Form.MAP) else {awkward: 55}
        if value is not None:
            weights[lambda: Mutation("drop", path)] = self._drop_weight
            weights[lambda: Mutation("set", path, None)] = self._null_weight
            weights[lambda: Mutation("set", path, random.choice(["text", 1.5, [1]]))] = 1
            if schema.form in (Form.LIST, Form.MAP):
                weights[grown] = 40
            if isinstance(path[-1], int):
                weights[lambda: Mutation("repeat", path)] = 35
            if path[:-1] in self._maps:
                weights[lambda: Mutation("rename", path, self._values.key(random, self._maps[path[:-1]]))] = 35
        return random.choices(list(weights), list(weights.values()))[0]()
