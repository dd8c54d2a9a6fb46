import pytest

from apiserver.meta.checks import (
    all_of,
    between,
    each,
    entries,
    even_if_absent,
    fields,
    holds,
    if_has,
    if_mentions,
    matches,
    max_bytes,
    one_of,
    required,
    unless_empty,
)
from apiserver.meta.problems import MOST_PROBLEMS, forbidden


def found(check, value):
    return [(problem.field, problem.reason.removeprefix("FieldValue")) for problem in check(value)]


PORT = fields(number=required(between(1, 9)), protocol=one_of("TCP"), name=matches("[a-z]+", "is no name", longest=3))
SPEC = fields(ports=each(PORT), limits=entries(key=max_bytes(1), value=each(between(0, 1))))


def test_a_valid_object_has_no_problems():
    assert found(SPEC, {"ports": [{"number": 9, "protocol": "TCP", "name": "web"}], "limits": {"a": [0]}}) == []


def test_a_problem_has_the_path_to_its_value():
    spec = {"ports": [{"number": 1}, {"name": "A", "protocol": "", "number": 0}], "limits": {"é": [0, 2]}}
    assert found(fields(spec=SPEC), {"spec": spec}) == [
        ("spec.ports[1].number", "Invalid"),
        ("spec.ports[1].protocol", "NotSupported"),
        ("spec.ports[1].name", "Invalid"),
        ("spec.limits[é]", "TooLong"),
        ("spec.limits[é][1]", "Invalid"),
    ]


def test_an_index_or_a_key_can_be_left_out_of_the_path():
    check = fields(a=each(between(0, 1), indexed=False), b=entries(value=between(0, 1), keyed=False))
    assert found(check, {"a": [2], "b": {"x": 2}}) == [("a", "Invalid"), ("b", "Invalid")]


@pytest.mark.parametrize("value", [{}, {"a": None}, {"a": ""}, {"a": []}])
def test_a_required_field_is_neither_absent_nor_empty(value):
    assert found(fields(a=required(holds(bool, "is false"))), value) == [("a", "Required")]


@pytest.mark.parametrize("zero", [0, False, {}])
def test_other_zeros_are_set(zero):
    assert found(fields(a=required(holds(bool, "is false"))), {"a": zero}) == [("a", "Invalid")]


def test_an_absent_field_is_checked_only_if_its_rule_says_so():
    never_zero = between(1, 2)
    check = fields(a=never_zero, b=even_if_absent(0, never_zero), c=unless_empty(never_zero), d=all_of())
    assert found(check, {"a": None, "c": 0, "d": 0}) == [("b", "Invalid")]


def test_a_text_that_is_too_long_is_not_matched():
    (problem,) = PORT({"number": 1, "name": "ABCD"})
    assert problem.detail == "must be no more than 3 characters"


def test_a_guarded_check_runs_only_for_an_object_with_its_field():
    def refuse(name):
        return lambda _: [forbidden(name, "")]

    check = fields(if_mentions("x")(refuse("x")), if_has("a", "b")(refuse("ab")), if_mentions("y")(refuse("y")))
    assert found(check, {"c": [{"a": 1}]}) == []
    assert found(check, {"b": [{"y": 1}]}) == [("ab", "Forbidden"), ("y", "Forbidden")]
    assert found(check, {"c": {"x": 1}}) == [("x", "Forbidden")]


def test_checking_stops_at_the_most_problems():
    looked_at = []
    check = fields(a=each(fields(b=each(holds(looked_at.append, "is wrong")))))
    assert len(check({"a": [{"b": [0] * 400}] * 400})) == MOST_PROBLEMS
    assert len(looked_at) < 2 * MOST_PROBLEMS


def test_names_and_values_are_never_read_as_code():
    name = "'] or {value} or ['\n"
    assert found(fields(**{name: one_of("{value}")}), {name: "{0}"}) == [(name, "NotSupported")]
