import contextlib
import random

import pytest
import yaml as pyyaml

from apiserver.codec import DEEPEST_NESTING, DecodeError, TooManyValuesError, json, yaml

SPLINTERS = [*"0179xXoObBeE_+-.:#&*!|>'\"%@`,[]{}?~=<\\ \t\n\r\0\x1b\x7f\x85\xa0\u2028\ufeff\ufffeé😀ny"]
SPLINTERS += ["null", "true", ".inf", ".nan", "<<", "---", "...", "2024-01-01", "9" * 30, "\n\n", "a " * 70, ": ", "- "]


def some_text(chance):
    return "".join(chance.choices(SPLINTERS, k=chance.randrange(5)))


def some_value(chance, depth=3):
    match chance.randrange(6 if depth else 4):
        case 0:
            return chance.choice([None, True, False, 0, -7, 2**63 - 1, -(2**63), 0.5, 1e21, -1e-7, 1.5e300])
        case 4:
            return [some_value(chance, depth - 1) for _ in range(chance.randrange(4))]
        case 5:
            return {some_text(chance): some_value(chance, depth - 1) for _ in range(chance.randrange(4))}
    return some_text(chance)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y", True),
        ("Off", False),
        ("~", None),
        ("", None),
        ("010", 8),
        ("0o17", 15),
        ("0x1F", 31),
        ("0b11", 3),
        ("1_000", 1000),
        ("08", 8),
        ("1e3", 1000),
        ("-.5", -0.5),
        ("0o", "0o"),
        ("-0o8", "-0o8"),
        ("0x", "0x"),
        ("0x1" + "0" * 16, "0x1" + "0" * 16),
        ("1e999", "1e999"),
        ("1.2.3", "1.2.3"),
        ("12:30", "12:30"),
        ("2024-01-01", "2024-01-01"),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("!!binary aGk=", "hi"),
        ("<<", "<<"),
    ],
)
def test_scalars_are_read_as_go_reads_them(text, value):
    assert json.encode(yaml.decode(f"key: {text}".encode())) == json.encode({"key": value})


def test_merge_keys_and_repeats():
    repeated = []
    document = b"a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3, 4: 4, 4: 5}"
    assert yaml.decode(document, repeated)["c"] == {"x": 1, "z": 3, "w": 2, "4": 5}
    assert repeated == ["4"]


def test_an_alias_is_a_copy():
    value = yaml.decode(b"a: &a {x: []}\nb: *a")
    value["a"]["x"].append(1)
    assert value["b"] == {"x": []}


def test_a_body_is_its_first_document():
    assert yaml.decode(b"a: 1\n---\n]") == {"a": 1}
    assert yaml.decode_all("a: 1\n---\n---\nb: 2") == [{"a": 1}, None, {"b": 2}]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("a: .inf", "line 1: JSON has no way"),
        ("a: 1\nb: *c", "line 2: unknown anchor"),
        ("a: &a [*a]", "unknown anchor"),
        ("[a]: 1", "a key must be"),
        ("<<: 1", "map merge"),
        ("[" * (DEEPEST_NESTING + 1), "nests more than"),
        ("a: &a " + "[" * 150 + "]" * 150 + "\nb: " + "[" * 150 + "*a", "nests more than"),
        ("k0: &k0 a\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)), "excessive aliasing"),
        ("".join(f"%TAG !t{n}! a\n" for n in range(200)) + "--- a", "directives"),
        (f"%TAG ! {'a' * 2000}\n--- [!b [], !b []]", "a tag may be"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_their_cause(document, message):
    with pytest.raises(DecodeError, match=message):
        yaml.decode(document.encode())


def test_reading_stops_at_too_many_values(monkeypatch):
    monkeypatch.setattr("apiserver.codec.yaml.decoder.MOST_VALUES", 4)
    assert yaml.decode_all("a: [1, 2, 3]\n---\n[1, 2, 3, 4]") == [{"a": [1, 2, 3]}, [1, 2, 3, 4]]
    with pytest.raises(TooManyValuesError):
        yaml.decode(b"a: [1, 2, 3, 4, ]]]")


def test_whatever_is_written_reads_back_the_same_here_and_in_pyyaml():
    chance = random.Random(1)
    for _ in range(3000):
        # Lists are written a batch at a time, so one text has to be able to follow another.
        first, second = [some_value(chance)], [some_value(chance)]
        written = yaml.encode(first) + yaml.encode(second)
        assert json.encode_sorted(yaml.decode(written)) == json.encode_sorted(first + second), written
        assert pyyaml.load(written, pyyaml.CSafeLoader) == first + second, written


def test_any_depth_can_be_written():
    value = "leaf"
    for _ in range(2000):
        value = [value]
    assert yaml.encode(value) == b"- " * 2000 + b"leaf\n"


def test_noise_is_read_as_json_values_or_refused():
    chance = random.Random(2)
    splinters = [*SPLINTERS, "!!int ", "!!binary ", "!!float ", "&a ", "*a", "<<: ", '"\\ud800"', "? "]
    read = 0
    for _ in range(10_000):
        noise = "".join(chance.choices(splinters, k=chance.randrange(8))).encode()
        with contextlib.suppress(DecodeError):
            values = yaml.decode_all(noise[chance.randrange(2) :])
            assert json.deep_copy(values) == values
            read += 1
    assert read > 1000
