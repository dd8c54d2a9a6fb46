"""The values and the verdicts here are those of kube-apiserver 1.34."""

import contextlib
import random
import re

import pytest

from apiserver.cel import CompileError, EvaluationError, OverBudgetError
from apiserver.cel.programs import Environment
from apiserver.cel.shapes import shape_of
from apiserver.codec import allow_deepest_nesting

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "ratio": {"type": "number"},
        "s": TEXT,
        "if": TEXT,
        "a-b": TEXT,
        "nothing": {**TEXT, "nullable": True},
        "gaps": {"type": "array", "items": {**TEXT, "nullable": True}},
        "port": {"x-kubernetes-int-or-string": True},
        "times": {"type": "array", "items": {**TEXT, "format": "duration"}},
        "set": {"type": "array", "x-kubernetes-list-type": "set", "items": TEXT},
        "grid": {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}},
    },
}
SELF = {"n": 2, "ratio": 1, "s": "a\0b", "if": "x", "a-b": "y", "nothing": None, "gaps": [None], "port": "http"}
SELF |= {"times": [], "set": ["a", "b"], "grid": [[1], [2, 3]]}
ENVIRONMENT = Environment({"self": shape_of(SCHEMA)}, bindings=True)


def evaluate(source):
    allow_deepest_nesting()
    program = ENVIRONMENT.compile(source)
    program.vet()
    return program.evaluate({"self": SELF})


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("1 + 2 * 3 - 4 / 2 % 3", 5),
        ("-7 / 2 + -7 % 2 + --1 - -1", -2),
        ("-9223372036854775808", -(2**63)),
        ("int(0xFFu) + int(1e2) + int(.5)", 355),
        ("1 < 2 == !false && 1 < 1.5 || 1 / 0 == 1", True),
        ("1 / 0 == 1 || true // a comment", True),
        ("false ? 1 : true ? 2 : 3", 2),
        (r"""'\x41\101\u00e9\n' + r'\n' + '''it's'''""", "AAé\n\\nit's"),
        (r"size(b'\xff\377é')", 4),
        ("[1, ?optional.none(), ?optional.of(2),]", [1, 2]),
        ("{'a': 1, ?'b': self.grid[0][?5]}", {"a": 1}),
        ("self.if + self.__if__ + self.a__dash__b", "xxy"),
        ("{1.5: 'a'}[1.5] + dyn({1: 'b'})[1.0] + {true: 'c'}[true]", "abc"),
        ("true in dyn({1: 1}) || dyn({false: 1})[?0].hasValue()", False),
        ("size(self.s)", 3),
        ("self.ratio / 2.0", 0.5),
        ("type(self.port) == string && type(duration('1s')) == google.protobuf.Duration", True),
        ("has(self.nothing) || self.?nothing.hasValue()", False),
        ("dyn(self.gaps[0]) == null", True),
        ("self.set == ['b', 'a'] && size(self.set + ['a']) == 2", True),
        ("self.grid.map(row, row.sum())", [1, 5]),
        ("self.times.sum() <= duration('1h')", True),
        ("[1.5].filter(x, false).sum() + 0.5", 0.5),
        ("[1, 2].exists_one(i, v, v == 2 && i == 1) && !{'a': 1, 'b': 1}.existsOne(k, v, v == 1)", True),
        ("[0, 1].exists(x, 1 / x == 1)", True),
        ("{'a': 1}.transformMapEntry(k, v, {v: k})", {1: "a"}),
        ("self.?n.optMap(n, n + 1).optFlatMap(n, optional.of(n * 2)).orValue(0)", 6),
        ("cel.bind(twice, self.n * 2, twice + twice)", 8),
        ("['1k', '1.5k', '1Gi', '1000m', '1.0', '1.5Gi'].filter(q, quantity(q).isInteger())", ["1k", "1.5k", "1Gi"]),
        ("quantity('500m').add(quantity('500m')).isInteger()", False),
        ("quantity('1k').sub(1).asInteger()", 999),
        ("['http://a/#b', 'http://a#b', 'http://a/#%zz', 'http://a:b', 'a'].filter(u, isURL(u))", ["http://a/#b"]),
        ("url('https://[::1]:8/a b#c').getEscapedPath() + url('https://[::1]:8').getHostname()", "/a%20b::1"),
        ("url('/?a=1;b=2&c=%zz&d=x+y').getQuery()", {"d": ["x y"]}),
        ("cidr('10.0.0.0/8').containsIP('10.1.1.1') && semver('1.0.0-a').isLessThan(semver('1.0.0'))", True),
        (
            "'%.2f %e %x %s%%'.format([1234.5, 1052.03291, 255, [1.5, 'a']])",
            '1,234.50 1.052033×10⁰³ ff [1.500000, "a"]%',
        ),
        ("timestamp('2024-03-01T00:00:00Z').getDate('America/New_York')", 29),
        ("'a1b22'.findAll('[0-9]+')", ["1", "22"]),
        pytest.param(" + ".join(["self.n"] * 240), 480, id="a long sum"),
        pytest.param("false ? 1 : " * 240 + "2", 2, id="a long choice"),
        pytest.param(" || ".join(["self.n == 1"] * 2000), False, id="a very long disjunction"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values(source, value):
    assert repr(evaluate(source)) == repr(value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 +\n  + )", "<input>:2:3: Syntax error"),
        ("'open", "Syntax error"),
        (r"'\q'", "not an escape"),
        ("9223372036854775808", "invalid int literal"),
        ("while", "reserved identifier"),
        ("has(self)", "invalid argument to has()"),
        ("[1].all(1, true)", "must be a simple name"),
        ("other", "undeclared reference to 'other'"),
        ("self.missing", "undefined field 'missing'"),
        ("self.n == 'a'", "found no matching overload for '_==_' applied to '(int, string)'"),
        ("self.n == null", "no matching overload"),
        ("self.grid[0][0] + 'a'", "no matching overload"),
        ("[1].indexOf('a')", "no matching overload"),
        ("self.n.all(x, true)", "cannot be range of a comprehension"),
        ("[1].all(x, x)", "expected type 'bool'"),
        ("[[1], ['a']]", "expected type 'list(int)' but found 'list(string)'"),
        ("[self.?n, self.?s]", "expected type"),
        ("[1, self.port]", "expected type"),
        ("'a'.matches('(')", "invalid matches argument"),
        ("duration('1d')", "invalid duration argument"),
        ("'%f'.format([1])", "cannot be used on the type int"),
        ("'%d'.format([1, 2])", "is given 2 arguments"),
        pytest.param("+".join("1" * 260), "nests more than 250", id="too long a sum"),
        pytest.param("(" * 5000, "nests more than 250", id="too many brackets"),
        pytest.param("1" + " " * 100_000, "at most 100000", id="too long a text"),
        pytest.param("[1]" + ".map(a, {a: a})" * 60, "too complex", id="types that double"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        evaluate(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("self.nothing == 'a'", "no such key: nothing"),
        ("self.port + 1", "no such overload"),
        ("9223372036854775807 + self.n", "overflow"),
        ("self.grid[2]", "index out of bounds"),
        ("[0, 1].all(x, 1 / x == 1)", "division by zero"),
        ("quantity('1.0').asInteger()", "cannot convert"),
        ("'%f'.format([dyn(1)])", "does not fit"),
    ],
)
def test_failures(source, message):
    with pytest.raises(EvaluationError, match=message):
        evaluate(source)


def test_a_stored_expression_runs_though_a_new_one_would_be_refused():
    assert ENVIRONMENT.compile("[[1], ['a']].size() + [1].indexOf('a')").evaluate({}) == 1


def test_work_past_the_limit_is_cut_off_whatever_surrounds_it():
    with pytest.raises(OverBudgetError):
        evaluate("['ab']" + ".map(s, s + s)" * 40 + " == [] || true")


def test_noise_compiles_and_runs_or_is_refused():
    chance = random.Random(1)
    atoms = ["1", "2u", "'a'", "b'b'", "0.5", "null", "true", "x", "[]", "{}", "int", "self", "self.port", "self.grid"]
    forms = ["@ + @", "@ == @", "@ in @", "@ && @", "@ ? @ : @", "@[@]", "@[?@]", "[@, ?@]", "{@: @}", "-@", "dyn(@)"]
    forms += ["@.?n", "has(@.n)", "@.map(x, @)", "@.all(x, y, @)", "@.optMap(x, @)", "@.orValue(@)", "@.sum()", "@."]
    forms += ["@.format(@)", "@.matches(@)", "@.join()", "@.replace(@, @)", "string(@)", "dyn()", "@.split(@, @)"]

    def noise(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(atoms)
        return re.sub("@", lambda _: f"({noise(depth - 1)})", chance.choice(forms))

    ran = 0
    for _ in range(3000):
        with contextlib.suppress(CompileError, EvaluationError):
            ENVIRONMENT.compile(noise(3)).evaluate({"self": SELF})
            ran += 1
    assert ran > 500
