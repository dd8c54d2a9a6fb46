import contextlib
import random

import pytest

from apiserver.apis.batch.schedule import parse_schedule
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import MOST_FIELD_TERMS, matches_labels, parse_fields, parse_labels

TERMS = [
    "{key}",
    "!{key}x",
    "{key}!={n}",
    "{key} in (1,2,3,{n})",
    "{key} notin ({n},9)",
    "{key}>0",
    "{key}>{n}",
    "{key}<4",
]


def test_a_long_selector_matches_as_its_terms_do():
    chance = random.Random(1)
    verdicts = set()
    for _ in range(500):
        labels = {key: str(chance.randrange(1, 4)) for key in ("a", "b", "cx")[: chance.randrange(2, 4)]}
        terms = [chance.choice(TERMS).format(key=chance.choice("ab"), n=0) for _ in range(20)]
        terms.insert(chance.randrange(20), chance.choice(TERMS).format(key=chance.choice("abc"), n=2))
        expected = all(matches_labels(parse_labels(term), labels) for term in terms)
        assert matches_labels(parse_labels(",".join(terms)), labels) == expected, (terms, labels)
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_exclusions_become_one_requirement():
    assert len(parse_labels(",".join(f"!k{n},v!={n}" for n in range(5000)))) == 1


def test_a_field_selector_has_a_limit():
    assert len(parse_fields("metadata.name!=a," * 5000)) == 1
    with pytest.raises(ApiError, match="at most"):
        parse_fields(",".join(f"metadata.name!={n}" for n in range(MOST_FIELD_TERMS + 1)))


def test_noise_is_a_selector_or_a_bad_request():
    chance = random.Random(1)
    splinters = [*"a1=!<>(),\\/ -\0é", " in ", " notin ", "9" * 30]
    codes = set()
    for _ in range(10_000):
        text = "".join(chance.choices(splinters, k=chance.randrange(7)))
        for use in (parse_fields, lambda text: matches_labels(parse_labels(text), {"a": "1"})):
            try:
                use(text)
            except ApiError as error:
                codes.add(error.code)
    assert codes == {400}


def test_noise_is_a_schedule_or_is_refused():
    chance = random.Random(1)
    splinters = [*"*?/-,+01٣", "*", "1", "12", "jan", "SUN", "9" * 30]
    accepted = 0
    for _ in range(3000):
        fields = ["*"] * 5
        fields[chance.randrange(5)] = "".join(chance.choices(splinters, k=chance.randrange(4)))
        with contextlib.suppress(ValueError):
            parse_schedule(" ".join(fields))
            accepted += 1
    assert 100 < accepted < 2900
    with pytest.raises(ValueError, match="at most"):
        parse_schedule("*," * 100_000 + "* * * * *")
