import contextlib
import random

import pytest

from apiserver.codec import DEEPEST_NESTING, MOST_REPEATS_NAMED, DecodeError, json
from apiserver.codec.jsonpath import LONGEST_PATH, MOST_VISITS, Path

DOCUMENT = {"a": {"b.c": 1}, "items": [{"n": 1, "t": "x"}, {"n": 2, "t": "y"}, {"n": 3}]}


def test_a_repeated_object_is_merged_and_named():
    repeated = []
    assert json.decode(b'{"a":[{"b":{"x":1},"b":{"y":2}}]}', repeated) == {"a": [{"b": {"x": 1, "y": 2}}]}
    assert repeated == ["a[0].b"]


def test_only_so_many_repeats_are_named():
    repeated = []
    json.decode(b'{"%b":{%b"a":1}}' % (b"k" * 100_000, b'"a":1,' * 1000), repeated)
    assert len(repeated) == MOST_REPEATS_NAMED
    assert len(repeated[0]) < 2000


def test_broken_text_is_mended_as_go_mends_it():
    assert json.decode(b'{"\\udc00":"\\ud83d\\ude00 \\ud83d \xff"}') == {"\ufffd": "😀 \ufffd \ufffd"}


@pytest.mark.parametrize("raw", [b"NaN", b"1e999", b"[1,]", b"", b"9" * 5000, b"[" * 100_000], ids=lambda raw: raw[:9])
def test_what_is_not_json_is_refused(raw):
    with pytest.raises(DecodeError):
        json.decode(raw)


def test_the_limit_on_nesting_is_exact():
    deepest = b"[" * DEEPEST_NESTING + b"]" * DEEPEST_NESTING
    assert json.encode(json.decode(deepest)) == deepest
    with pytest.raises(DecodeError, match="nests more than"):
        json.decode(b"[%b]" % deepest)


def test_noise_is_refused_or_can_be_stored():
    chance = random.Random(1)
    splinters = [b'{"a":', b'"a":', b"}", b"[", b"]", b",", b'"', b"\\ud800", b"\\u003a", b"\xff", b"1", b"e", b"{}"]
    for _ in range(10_000):
        with contextlib.suppress(DecodeError):
            value = json.decode(b"".join(chance.choices(splinters, k=chance.randrange(7))))
            assert json.deep_copy(value) == value


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (r".a.b\.c", [1]),
        (r"$.a['b\.c']", [1]),
        (".items[*].n", [1, 2, 3]),
        (".items[-1].n", [3]),
        (".items[0,2].n", [1, 3]),
        (".items[1:].n", [2, 3]),
        ("..t", ["x", "y"]),
        ('.items[?(@.t=="y")].n', [2]),
        (".items[?(@.n<3)].t", ["x", "y"]),
        (".items[?(@.t)].n", [1, 2]),
        (".items[9].n", []),
    ],
)
def test_paths(path, found):
    assert Path(path).find(DOCUMENT) == found


def test_a_path_that_multiplies_ends():
    nested = [1]
    for _ in range(20):
        nested = [nested] * 3
    assert Path("....[?(@..a..b)]").first(nested, "absent") == "absent"
    assert len(Path("[0,1,2]" * 20).find(nested)) < MOST_VISITS
    with pytest.raises(ValueError, match="at most"):
        Path(".a" * LONGEST_PATH)


def test_noise_is_a_path_or_is_refused():
    chance = random.Random(1)
    splinters = [*".[]*,:'\"@$\\ 0-", "..", "[?(", ")]", "==", "<", "items", "n", "true", "9" * 30]
    for _ in range(10_000):
        try:
            path = Path("".join(chance.choices(splinters, k=chance.randrange(9))))
        except ValueError:
            continue
        assert path.first(DOCUMENT) == next(iter(path.find(DOCUMENT)), None)


def test_a_large_map_is_sorted_as_a_small_one_is():
    keys = [*(f"k{number:05}" for number in range(5000)), "a", "é", "\U0001f600", "\uffff"]
    expected = ",".join(f'"{key}":1' for key in sorted(keys, key=str.encode))
    assert json.encode_sorted([{"map": dict.fromkeys(keys, 1)}]) == f'[{{"map":{{{expected}}}}}]'.encode()
