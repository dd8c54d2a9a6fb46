"""Values to put in a field: ones that the samples use there, ones made from its schema, and awkward ones."""

from collections import defaultdict
from itertools import chain

from apiserver.catalog.schema import Form

_TEXTS = [
    *("", "", "a", "other", "other-name", "Upper", "UPPER_CASE", "has space", " padded ", "-dash", "dash-", "1st"),
    *("80", "-1", "*", ".", "..", "a.b", "a.b.", "a/b", "a/b/c", "a:b", "a=b", "a%b", "é", "None", "true"),
    *("example.com/name", "*.example.com", "kubernetes.io/name", "/", "/path", "/a/../b", "../up", "/a//b"),
    *(
        "192.0.2.9",
        "192.0.2.09",
        "127.0.0.1",
        "0.0.0.0",
        "2001:db8::9",
        "2001:DB8:0::9",
        "192.0.2.0/24",
        "192.0.2.9/24",
    ),
    *("https://example.invalid/x", "x" * 16, "x" * 63, "x" * 64, "x" * 254, "x" * 1100),
]
_NUMBERS = [0, 0, -1, -1, 1, 1, 2, 3, 10, 100, 101, 512, 601, 3601, 65535, 65536, 100001, 2**31 - 1, -(2**31)]
_AWKWARD = {
    Form.STRING: _TEXTS,
    Form.BOOLEAN: [True, False],
    Form.INT32: [*_NUMBERS, 2**31],
    Form.INT64: [*_NUMBERS, 2**31, 2**32 + 1],
    Form.DOUBLE: [0, -1, 0.5, 1e9],
    Form.BYTES: ["", "e30=", "dGV4dA==", "not base64"],
    Form.QUANTITY: ["0", "-1", "1", "1m", "100u", "0.5", "1500m", "3", "1Ki", "1.5Gi", "100Ti", "1e3", 2, "lots"],
    Form.INT_OR_STRING: [0, -1, 1, 80, 65536, "", "0%", "50%", "100%", "101%", "-1%", "80", "http", "Not_a_name"],
    Form.TIME: ["2020-01-02T03:04:05Z", "2040-01-02T03:04:05+02:00", "yesterday"],
    Form.MICRO_TIME: ["2020-01-02T03:04:05.000006Z", "2040-01-02T03:04:05.000000+02:00", "2020-01-02T03:04:05Z"],
    Form.DURATION: ["0s", "90s", "-1h", "soon"],
}
_ANY_JSON = [{}, {"a": 1}, [], "text", 1]
_PLAUSIBLE = {Form.STRING: ["a", "other"], Form.INT32: [1, 2], Form.INT64: [1, 2], Form.QUANTITY: ["1", "2Gi"]}
_KEYS = ["other", "", "Has Space", "example.com/key", "kubernetes.io/key", "a/b/c", "cpu", "hugepages-2Mi", "x" * 64]
# Some types contain themselves.
_DEEPEST = 4


def places(schema, value, path=(), owner=None):
    """Each value in an object: its path, its schema, the field that it is (or is an item of), and itself."""
    yield path, schema, owner, value
    if schema.form is Form.STRUCT and isinstance(value, dict):
        for name in sorted(value):
            # A custom resource's struct may also take fields that it does not name.
            if inner := schema.fields[name].schema if name in schema.fields else schema.items:
                yield from places(inner, value[name], (*path, name), (schema.name, name))
    elif schema.form is Form.MAP and isinstance(value, dict):
        for key in sorted(value):
            yield from places(schema.items, value[key], (*path, key), (*owner, "item"))
    elif schema.form is Form.LIST and isinstance(value, list):
        for index, item in enumerate(value):
            yield from places(schema.items, item, (*path, index), (*owner, "item"))


class Values:
    def __init__(self, samples):
        self._seen = defaultdict(list)
        for sample in chain.from_iterable(samples.values()):
            for _, schema, owner, value in places(sample.resource.schema, {**sample.manifest, "status": sample.status}):
                seen = self._seen[schema.name or owner]
                if value is not None and value not in seen:
                    seen.append(value)

    def awkward(self, random, schema):
        return random.choice(_AWKWARD.get(schema.form, _ANY_JSON))

    def key(self, random, owner):
        """A key for a map."""
        known = sorted({key for mapping in self._seen[owner] for key in mapping})
        return random.choice(known if known and random.random() < 0.5 else _KEYS)

    def plausible(self, random, schema, owner, depth=0):
        """A value that is often valid where it stands."""
        if schema.enum:
            return random.choice(schema.enum)
        if (seen := self._seen[schema.name or owner]) and random.random() < 0.8:
            return random.choice(seen)
        if schema.form is Form.STRUCT:
            wanted = [f for f in schema.fields.values() if random.random() < (0.9 if f.required else 0.3)]
            return {
                field.name: self.plausible(random, field.schema, (schema.name, field.name), depth + 1)
                for field in (wanted if depth < _DEEPEST else ())
            }
        if schema.form in (Form.LIST, Form.MAP):
            item = self.plausible(random, schema.items, (*owner, "item"), depth + 1)
            return [item] if schema.form is Form.LIST else {self.key(random, owner): item}
        return random.choice(_PLAUSIBLE.get(schema.form) or _AWKWARD.get(schema.form, _ANY_JSON)[:2])
