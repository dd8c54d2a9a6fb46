"""The feature gates of each version, from schemas/gates.json. The rules follow upstream's component-base/featuregate.

Each gate has one row there. Its `life` gives its stage and its default, from each version at which they change.
Its `effect` says what this server does with it.
"""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import msgspec

from apiserver.catalog.absent_apis import API_GATES
from apiserver.catalog.builtin import DATA
from apiserver.config import StartupError

# Each of these sets all the gates of one stage that are not named themselves.
_ALL_OF_A_STAGE = {"AllAlpha": "alpha", "AllBeta": "beta"}


class Effect(StrEnum):
    # The server does what Kubernetes does, with the gate on and with it off.
    FOLLOWED = "followed"
    # The API follows the gate, but no controller, scheduler or node acts on it. A write that uses it gets a warning.
    STORED = "stored"
    # It changes how the real programs work inside, or concerns a machine. No client of the API can tell.
    INTERNAL = "internal"
    # The server has only one of the two behaviours.
    ALWAYS_ON = "always on"
    ALWAYS_OFF = "always off"


class Stage(NamedTuple):
    # "alpha", "beta", "stable", "deprecated" or "locked". It is "unknown" in a version that lacks the gate.
    name: str
    default: bool


class Gate(msgspec.Struct, frozen=True):
    effect: Effect
    # As in {"1.33": "beta off", "1.35": "beta on", "1.36": "locked on", "1.39": "removed"}.
    life: dict[str, str]

    def stage_in(self, minor: int) -> Stage:
        stage = Stage("unknown", default=False)
        for version, state in self.life.items():
            if int(version.partition(".")[2]) <= minor:
                name, _, default = state.partition(" ")
                stage = Stage("unknown", stage.default) if name == "removed" else Stage(name, default == "on")
        return stage

    def actual(self, wanted: bool) -> bool:
        """Whether the server behaves as if the gate were on, when a user sets it to `wanted`."""
        return {Effect.ALWAYS_ON: True, Effect.ALWAYS_OFF: False}.get(self.effect, wanted)


@cache
def all_gates() -> dict[str, Gate]:
    return msgspec.json.decode((DATA / "gates.json").read_bytes(), type=dict[str, Gate])


def wanted_gates(minor: int, settings: Mapping[str, bool]) -> dict[str, bool]:
    """The value that a real cluster would give each gate. Raises StartupError."""
    stages = {name: gate.stage_in(minor) for name, gate in all_gates().items()}
    by_stage = {_ALL_OF_A_STAGE[name]: value for name, value in settings.items() if name in _ALL_OF_A_STAGE}
    wanted = {name: by_stage.get(stage.name, stage.default) for name, stage in stages.items()}
    for name, value in settings.items():
        if name not in _ALL_OF_A_STAGE:
            _check_setting(minor, name, value)
            wanted[name] = value
    return wanted


def _check_setting(minor: int, name: str, value: bool) -> None:
    gate = all_gates().get(name)
    if gate is None or (stage := gate.stage_in(minor)).name == "unknown":
        raise StartupError(f"unrecognized feature gate: {name} (in Kubernetes 1.{minor})")
    setting = str(value).lower()
    if stage.name == "locked" and value != stage.default:
        locked = str(stage.default).lower()
        raise StartupError(f"cannot set feature gate {name} to {setting}, feature is locked to {locked}")
    if gate.actual(value) != value and value != stage.default and name not in API_GATES:
        raise StartupError(f"the feature gate {name}={setting} is not supported: here the feature is {gate.effect}")
