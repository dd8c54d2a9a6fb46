"""Each figure is the estimate that kube-apiserver 1.34 gives for the same rule and schema."""

import pytest

from apiserver.cel.programs import Environment
from apiserver.cel.shapes import shape_of

TEXT = {"type": "string", "maxLength": 30}
SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "s": TEXT,
        "namespace": TEXT,
        "port": {"x-kubernetes-int-or-string": True, "maxLength": 15},
        "tags": {"type": "array", "maxItems": 10, "items": TEXT},
        "labels": {"type": "object", "maxProperties": 5, "additionalProperties": TEXT},
        "items": {"type": "array", "maxItems": 20, "items": {"type": "object", "properties": {"name": TEXT}}},
    },
}
# None stands for a cost that has no bound.
COSTS = {
    "self.n > 0": 3,
    "has(self.s) ? self.s.contains('abc') : self.n == 1": 15,
    "self.s.matches('^[a-z]+$')": 28,
    "matches(self.s, '^[a-z]+$')": 3,
    "self.s in self.tags || self.s in self.labels": 19,
    "self.tags.all(a, self.tags.exists_one(b, a == b))": 1673,
    "self.tags.exists(i, tag, tag.startsWith(self.s) && i > 0)": 213,
    "self.labels.all(key, self.labels[key].contains(key))": 43,
    "self.labels.transformMap(key, value, value + key).size() > 0": 120,
    "self.items.all(item, item.name.contains('b'))": 343,
    "self.items.filter(item, has(item.name)).all(item, item.name.contains('b'))": None,
    "self.items.map(item, item.name)[0].contains('b')": 306,
    "self.items.map(item, item.name).join(',').contains('b')": None,
    "self.tags.join(',').contains('b')": 244,
    "self.tags.filter(tag, tag != '').all(tag, tag.contains('b'))": 194,
    "self.?s.orValue('').contains('b')": None,
    "self.?s.orValue('') == 'b'": 4,
    "self.?tags.orValue([]).all(tag, tag != '')": None,
    "self.labels.a.contains('b')": None,
    "self.namespace.contains('b')": None,
    "self.__namespace__.contains('b')": 14,
    "self.s.split('/').all(part, part.contains('b'))": 507,
    "self.s.replace('a', 'bb').lowerAscii().contains('b')": 74,
    "type(self.port) == string ? self.port.contains('b') : self.port < 5": 12,
    "('a' + string(self.n)).size() > 0": None,
    "url(self.s).getHost().contains('b')": None,
    "quantity(self.s) == quantity('1') && cidr(self.s).containsIP(self.s) && ip(self.s) == ip(self.s)": 77,
    "sets.equivalent(self.tags, ['a', 'b']) && self.tags.isSorted()": 185,
    "!format.dns1123Label().validate(self.s).hasValue()": 389,
}


@pytest.mark.parametrize(("rule", "cost"), COSTS.items())
def test_estimate(rule, cost):
    program = Environment({"self": shape_of(SCHEMA)}).compile(rule)
    program.vet("bool")
    assert program.cost > 10**15 if cost is None else program.cost == cost
