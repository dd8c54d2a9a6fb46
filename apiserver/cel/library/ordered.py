"""Kubernetes' libraries for the two kinds of text that have an order: quantities and semantic versions."""

import re
from dataclasses import dataclass, field
from fractions import Fraction

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import define, opaque, succeeds
from apiserver.meta.quantity import amount, machine_scale

_NUMBER = "0|[1-9][0-9]{0,18}"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_SEMVER = re.compile(rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_WORDS}))?(?:\+{_WORDS})?")


@opaque
@dataclass(frozen=True, order=True)
class Quantity:
    value: Fraction
    # See `machine_scale`. Upstream goes by this, so `1000m` and `1.0` are not integers.
    scale: int | None = field(default=0, compare=False)

    def is_integer(self) -> bool:
        return self.scale is not None and self.scale >= 0 and -(2**63) <= self.value < 2**63

    def as_integer(self) -> int:
        if not self.is_integer():
            raise EvaluationError("cannot convert value to integer")
        return int(self.value)

    def plus(self, other: "Quantity | int", sign: int = 1) -> "Quantity":
        if isinstance(other, int):
            other = Quantity(Fraction(other))
        total = self.value + sign * other.value
        if self.scale is None or other.scale is None:
            return Quantity(total, None)
        if not other.value:
            return self
        scale = min(self.scale, other.scale) if self.value else other.scale
        fits = abs(total / Fraction(10) ** scale) < 2**63
        return Quantity(total, scale if fits else None)


@opaque
@dataclass(frozen=True, order=True)
class Semver:
    major: int
    minor: int
    patch: int
    # A release follows all of its pre-releases, whose numbers come before their words.
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]


def _quantity(text: str) -> Quantity:
    spend(10)
    return Quantity(amount(text), machine_scale(text))


def _semver(text: str, tidy: bool = False) -> Semver:
    spend(10 + len(text) // 10)
    if tidy:
        parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    if not (found := _SEMVER.fullmatch(text)):
        raise ValueError("not a semantic version")
    words = found[4].split(".") if found[4] else []
    if any(word.isdigit() and not re.fullmatch(_NUMBER, word) for word in words):
        raise ValueError("a number in a pre-release version may not start with a zero")
    pre_release = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Semver(int(found[1]), int(found[2]), int(found[3]), not words, pre_release)


define("quantity(string): Quantity", _quantity)
define("isQuantity(string): bool", succeeds(_quantity))
define("sign(Quantity): int", lambda quantity: (quantity.value > 0) - (quantity.value < 0))
define("Quantity .isInteger(): bool", Quantity.is_integer)
define("Quantity .asInteger(): int", Quantity.as_integer)
define("Quantity .asApproximateFloat(): double", lambda quantity: float(quantity.value))
define("Quantity .add(Quantity|int): Quantity", Quantity.plus)
define("Quantity .sub(Quantity|int): Quantity", lambda left, right: left.plus(right, sign=-1))

define("semver(string): Semver", _semver)
define("semver(string, bool): Semver", _semver)
define("isSemver(string): bool", succeeds(_semver))
define("isSemver(string, bool): bool", succeeds(_semver))
define("Semver .major(): int", lambda version: version.major)
define("Semver .minor(): int", lambda version: version.minor)
define("Semver .patch(): int", lambda version: version.patch)

_BOTH = ("Quantity", "Semver")
define("T .isLessThan(T): bool", lambda left, right: left < right, each=_BOTH)
define("T .isGreaterThan(T): bool", lambda left, right: left > right, each=_BOTH)
define("T .compareTo(T): int", lambda left, right: (left > right) - (left < right), each=_BOTH)
