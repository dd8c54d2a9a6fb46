"""The search for devices takes short cuts. It must find what trying every combination in order finds."""

import random
from collections import Counter
from itertools import combinations

import pytest

from apiserver.apis.shared.devices import DeviceId
from apiserver.scheduler.devices.amounts import in_parts, share_of
from apiserver.scheduler.devices.extended import wish_of
from apiserver.scheduler.devices.inventory import Offer
from apiserver.scheduler.devices.options import ways_to_meet
from apiserver.scheduler.devices.pools import Device
from apiserver.scheduler.devices.search import Search

MEMORY = ("pool", "memory")


def device(name, *, memory=0, shareable=False, **attributes):
    described = {"attributes": {key: {"int": value} for key, value in attributes.items()}}
    described["capacity"] = {"width": {"value": "3"}}
    counters = {MEMORY: memory} if memory else {}
    return Device(DeviceId("d", "p", str(name)), described, {}, counters=counters, is_shareable=shareable)


def asking(count, *kinds, **more):
    selectors = [{"cel": {"expression": f"device.attributes['d'].kind in {list(kinds)}"}}] if kinds else []
    return {"deviceClassName": "any", "allocationMode": "ExactCount", "count": count, "selectors": selectors, **more}


def spec(*asked, constraints=()):
    """A list among `asked` is a firstAvailable."""
    requests = [
        {"name": f"r{number}", "firstAvailable": [{"name": f"s{at}", **way} for at, way in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{number}", "exactly": each}
        for number, each in enumerate(asked)
    ]
    return {"devices": {"requests": requests, "constraints": constraints}}


def finished(specs, devices, memory=0):
    left = {MEMORY: memory} | {(*each.id, "width"): in_parts("3") for each in devices if each.is_shareable}
    search = Search(specs, {"any": {"spec": {}}}, lambda: Offer(devices, left=left))
    while not search.is_over:
        search.step()
        assert search.dead_ends < 5000
    return search


def summary(search):
    return search.picks and [(pick.option.claim, pick.option.name, pick.device) for pick in search.picks]


def is_allowed(picks, specs, memory):
    """Each pick is a claim's position, an option's name, a device and what is asked."""
    widths = Counter()
    for position, (claim, _, picked, asked) in enumerate(picks):
        earlier = [other for other in picks[:position] if other[2] is picked]
        if picked.is_shareable:
            widths[picked] += int(asked["capacity"]["requests"]["width"])
        elif any(other[0] == claim or not asked.get("adminAccess") for other in earlier):
            return False
    consumers = [pick[2] for pick in picks if not pick[2].is_shareable] + list(widths)
    if max(widths.values(), default=0) > 3 or sum(each.counters.get(MEMORY, 0) for each in consumers) > memory:
        return False
    for claim, stated in enumerate(specs):
        for constraint in stated["devices"]["constraints"]:
            bound = [pick for pick in picks if pick[0] == claim and pick[1][:2] in constraint["requests"]]
            values = [pick[2].attribute("d/numa") for pick in bound]
            wanted = min(len(values), 1) if "matchAttribute" in constraint else len(values)
            if () in values or len(set(values)) != wanted:
                return False
    return True


def by_trying_everything(specs, devices, memory):
    requests = [(claim, each) for claim, stated in enumerate(specs) for each in stated["devices"]["requests"]]

    def solutions(picks, rest):
        if not rest:
            yield [pick[:3] for pick in picks]
            return
        claim, request = rest[0]
        for name, asked in ways_to_meet(request).items():
            sources = [selector["cel"]["expression"] for selector in asked["selectors"]]
            for chosen in combinations(
                [each for each in devices if all(map(each.is_selected_by, sources))], asked["count"]
            ):
                more = [*picks, *((claim, name, each, asked) for each in chosen)]
                if is_allowed(more, specs, memory):
                    yield from solutions(more, rest[1:])

    return next(solutions([], requests), None)


def random_spec(chance):
    def way(**more):
        kinds = chance.sample(range(3), chance.randrange(3))
        return asking(chance.randint(1, 2), *kinds, capacity={"requests": {"width": chance.choice("12")}}, **more)

    asked = [chance.choice([way(), way(), [way(), way()], way(adminAccess=True)]) for _ in range(chance.randint(1, 2))]
    names = [f"r{number}" for number in range(len(asked))]
    kinds = chance.sample(["matchAttribute", "distinctAttribute"], chance.randrange(3))
    constraints = [{kind: "d/numa", "requests": chance.sample(names, chance.randint(1, len(names)))} for kind in kinds]
    return spec(*asked, constraints=constraints)


def test_the_picks_are_those_of_trying_everything():
    outcomes = Counter()
    for seed in range(400):
        chance = random.Random(seed)
        devices = [
            device(
                number,
                kind=chance.randrange(3),
                memory=chance.choice([0, 0, 1, 2]),
                shareable=chance.random() < 0.2,
                **({"numa": chance.randrange(2)} if chance.random() < 0.9 else {}),
            )
            for number in range(7)
        ]
        specs = [random_spec(chance) for _ in range(chance.randint(1, 2))]
        expected = by_trying_everything(specs, devices, 3)
        assert summary(finished(specs, devices, 3)) == expected, seed
        outcomes[expected is None] += 1
    assert min(outcomes[True], outcomes[False]) > 100


GPUS = [device(number, kind=0, numa=number // 2) for number in range(32)]
NICS = [device(f"nic-{number}", kind=1, numa=number) for number in range(7)]
PAIRS = [{"matchAttribute": "d/numa", "requests": [f"r{2 * n}", f"r{2 * n + 1}"]} for n in range(8)]


@pytest.mark.parametrize(
    ("wanted", "devices"),
    [
        (spec(asking(8, 0), asking(1, 1)), GPUS),
        (spec(asking(10), asking(10), asking(10)), GPUS[:29]),
        (spec(asking(8), asking(3), constraints=[{"matchAttribute": "d/numa", "requests": ["r1"]}]), GPUS),
        (spec(asking(17), constraints=[{"distinctAttribute": "d/numa"}]), GPUS),
        (spec(*[asking(1, 0), asking(1, 1)] * 8, constraints=PAIRS), GPUS + NICS),
        (spec(asking(12)), [device(number, memory=1) for number in range(64)]),
        (
            spec(*[asking(1, capacity={"requests": {"width": "2"}})] * 17),
            [device(n, shareable=True) for n in range(16)],
        ),
    ],
    ids=["no NIC", "one short", "none match", "too few differ", "one pair short", "counters", "capacity"],
)
def test_what_cannot_be_had_is_seen_at_once(wanted, devices):
    search = finished([wanted], devices, memory=11)
    assert search.picks is None
    assert search.dead_ends < 200


def test_a_large_request_leaves_what_a_later_one_needs():
    search = finished([spec(asking(16), asking(7, 1))], NICS + GPUS)
    assert [pick.device for pick in search.picks] == GPUS[:16] + NICS
    assert search.dead_ends < 200


def test_a_selector_fails_only_if_the_search_comes_to_the_device():
    devices = [device(0, kind=0), device("without a kind")]
    assert finished([spec(asking(1, 0))], devices).picks
    assert "no such key: kind" in str(finished([spec([asking(2, 0), asking(1)])], devices).error)


@pytest.mark.parametrize(
    ("policy", "wanted", "granted"),
    [
        ({}, None, "8Gi"),
        ({}, "3M", "3M"),
        ({"default": "1Gi"}, None, "1Gi"),
        ({"validValues": ["1Gi", "4Gi"]}, "2Gi", "4Gi"),
        ({"validValues": ["1Gi", "4Gi"]}, "5Gi", None),
        ({"validRange": {"min": "1Gi"}}, "1", "1Gi"),
        ({"validRange": {"min": "1Gi", "step": "2Gi"}}, "3Gi", "3Gi"),
        ({"validRange": {"min": "1Gi", "step": "2Gi"}}, "1500Mi", "3Gi"),
        ({"validRange": {"min": "1Gi", "step": "2Gi", "max": "3Gi"}}, "4Gi", None),
    ],
)
def test_a_share_is_rounded_up_to_what_the_policy_allows(policy, wanted, granted):
    described = {"capacity": {"memory": {"value": "8Gi", "requestPolicy": policy}}}
    asked = {"capacity": {"requests": {"memory": wanted}}} if wanted else {}
    assert share_of(described, asked) == (granted and {"memory": granted})


def test_init_containers_borrow_the_extended_resources_of_later_containers():
    def container(name, count, **more):
        return {"name": name, "resources": {"requests": {"cpu": "1", "example.test/gpu": count}}, **more}

    inits = [container("side", "1", restartPolicy="Always"), container("small", "1"), container("large", "5")]
    wish = wish_of({"initContainers": inits, "containers": [container("app", "2")]}, {"example.test/gpu": "gpu"})
    counts = {request["name"]: request["exactly"]["count"] for request in wish.spec["devices"]["requests"]}
    assert counts == {"container-0-request-1": 1, "container-2-request-1": 3, "container-3-request-1": 2}
    lent = [(each["containerName"], each["requestName"].split("-")[1]) for each in wish.mappings]
    assert lent == [("side", "0"), ("small", "3"), ("large", "3"), ("large", "2"), ("app", "3")]
