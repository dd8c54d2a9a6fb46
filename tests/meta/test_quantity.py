import random
from fractions import Fraction

import pytest

from apiserver.meta.quantity import amount, canonical, round_to_milli


@pytest.mark.parametrize(
    ("text", "spelled", "value"),
    [
        ("0.5", "500m", Fraction(1, 2)),
        ("1000m", "1", 1),
        ("1024Mi", "1Gi", 2**30),
        ("1.5Gi", "1536Mi", 3 * 2**29),
        ("0.5Ki", "512", 512),
        ("2000", "2k", 2000),
        ("12e3", "12e3", 12_000),
        ("1e4", "10e3", 10_000),
        ("1.5e-3", "1500e-6", Fraction(15, 10_000)),
        ("12E6", "12E6", 12_000_000),
        ("+1", "+1", 1),
        ("-0.0", "0", 0),
        ("0.1n", "1n", Fraction(1, 10**9)),
        ("-0.1n", "-1n", Fraction(-1, 10**9)),
        pytest.param("1000e999", "1e1002", 10**1002, id="huge"),
        ("1000E", "1000E", 10**21),
        ("100Ei", "9223372036854775807", 2**63 - 1),
    ],
)
def test_value_and_canonical_spelling(text, spelled, value):
    assert (canonical(text), amount(text)) == (spelled, value)


@pytest.mark.parametrize("text", ["", "1 ", "1K", "1ki", "1e", "1.2.3", "--1", "١", "1e2000", "1" * 2001, "1Mie3"])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match="quantit"):
        canonical(text)


@pytest.mark.parametrize(("text", "rounded"), [("100u", "1m"), ("1.0001", "1001m"), ("1.500", "1.500"), ("1Gi", "1Gi")])
def test_resources_round_up_to_a_thousandth(text, rounded):
    assert round_to_milli(text) == rounded


def test_a_canonical_spelling_keeps_the_value():
    chance = random.Random(1)
    splinters = [*"0011259.+-eEmnukMG", "000", "1024", "Ki", "Ei", "9" * 19, "e1995", "1" * 990]
    accepted = 0
    for _ in range(20_000):
        text = "".join(chance.choices(splinters, k=chance.randrange(1, 6)))
        try:
            spelled = canonical(text)
        except ValueError:
            continue
        accepted += 1
        assert amount(spelled) == amount(text), text
        assert 0 <= abs(amount(round_to_milli(text))) - abs(amount(text)) < Fraction(1, 1000), text
    assert accepted > 2000
