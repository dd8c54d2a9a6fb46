"""The state machine alone, with no runtime and no server."""

import pytest

from apiserver.node.environment import expand
from apiserver.node.machine import PodMachine
from apiserver.node.outcomes import take_report
from apiserver.node.pod_states import POD_TRANSITIONS, PodAction, PodState
from apiserver.node.reports import Exited, HookDone, Probed, Started
from apiserver.node.sources import ConfigError
from apiserver.node.states import TRANSITIONS, Action, State
from apiserver.node.status import phase_of
from tests.node.support import container, pod


def machine_for(*containers, **spec):
    made = pod("p", *containers, **{"restartPolicy": "Always", **spec})
    made["metadata"].update(namespace="default", uid="1")
    machine = PodMachine(made, now=0)
    for step in (PodAction.ADMIT, PodAction.MOUNT, PodAction.CREATE_SANDBOX):
        machine.step_done(step)
    return machine


def asked(machine, action):
    """Takes the machine's actions, and names the containers for which it has asked for this one."""
    machine.decide()
    names = [each.name for wanted, each in machine.actions if wanted is action]
    machine.actions.clear()
    return names


def start(machine, *containers):
    for each in containers:
        machine.decide()
        machine.pulled(each)
        for report in (Started(), HookDone("postStart"), Probed("startupProbe", True)):
            take_report(machine, each, report)


def pass_time(machine, moment):
    machine.now = moment
    machine.tick()


@pytest.mark.parametrize(
    ("table", "beginning", "ends"),
    [
        (TRANSITIONS, State.QUEUED, {State.DONE}),
        (POD_TRANSITIONS, PodState.ADMITTING, {PodState.FINISHED, PodState.REJECTED}),
    ],
)
def test_every_state_can_be_reached_and_leads_to_the_end(table, beginning, ends):
    def reachable(first):
        seen, edge = {first}, [first]
        while edge:
            fresh = set(table[edge.pop()].values()) - seen
            seen |= fresh
            edge += fresh
        return seen

    assert reachable(beginning) == set(type(beginning))
    assert all(ends & reachable(state) for state in table)


def test_the_wait_between_restarts_doubles_up_to_five_minutes_and_a_long_run_resets_it():
    machine = machine_for()
    (app,) = machine.regular
    waits = []
    for run_seconds in (1, 1, 1, 1, 1, 1, 1, 1, 601, 1):
        start(machine, app)
        machine.now += run_seconds
        take_report(machine, app, Exited(1))
        machine.decide()
        waits.append((app.due or machine.now) - machine.now)
        pass_time(machine, machine.now + waits[-1])
    assert waits == [0, 10, 20, 40, 80, 160, 300, 300, 0, 10]


@pytest.mark.parametrize(
    ("policy", "exit_code", "phase"),
    [
        ("Always", 0, "Running"),
        ("OnFailure", 1, "Running"),
        ("OnFailure", 0, "Succeeded"),
        ("Never", 1, "Failed"),
        ("Never", 0, "Succeeded"),
    ],
)
def test_the_restart_policy_decides_whether_an_exit_ends_the_pod(policy, exit_code, phase):
    machine = machine_for(restartPolicy=policy)
    start(machine, *machine.regular)
    take_report(machine, machine.regular[0], Exited(exit_code))
    machine.decide()
    assert phase_of(machine) == phase


def test_sidecars_stop_after_the_others_and_in_reverse_order():
    sidecars = [container(name, restartPolicy="Always") for name in ("first", "second")]
    machine = machine_for(initContainers=sidecars)
    start(machine, *machine.containers)
    machine.stop(30)
    assert asked(machine, Action.RUN_PRE_STOP) == ["first", "second", "app"]
    for each in machine.containers:
        take_report(machine, each, HookDone("preStop"))
    for each in reversed(machine.containers):
        assert asked(machine, Action.TERMINATE) == [each.name]
        take_report(machine, each, Exited(0))
    machine.decide()
    assert machine.is_finished


def test_a_hook_that_outlasts_the_grace_period_leaves_two_seconds_before_the_kill():
    machine = machine_for()
    start(machine, *machine.regular)
    machine.stop(30)
    assert asked(machine, Action.RUN_PRE_STOP) == ["app"]
    pass_time(machine, 30)
    assert asked(machine, Action.TERMINATE) == ["app"]
    pass_time(machine, 31.9)
    assert asked(machine, Action.KILL) == []
    pass_time(machine, 32)
    assert asked(machine, Action.KILL) == ["app"]


def test_a_second_deletion_shortens_the_grace_period_and_never_lengthens_it():
    machine = machine_for()
    (app,) = machine.regular
    start(machine, app)
    machine.stop(100)
    machine.decide()
    take_report(machine, app, HookDone("preStop"))
    machine.stop(5)
    machine.stop(50)
    assert app.due == 5


@pytest.mark.parametrize(
    ("text", "expanded"),
    [("$(A)-$(A)", "1-1"), ("$$(A)", "$(A)"), ("$$$(A)", "$1"), ("$(B)", "$(B)"), ("$(A", "$(A"), ("$A $", "$A $")],
)
def test_references_to_variables_are_expanded(text, expanded):
    assert expand(text, {"A": "1"}) == expanded


def test_an_expansion_that_no_program_could_be_given_is_refused():
    with pytest.raises(ConfigError, match="longer than"):
        expand("$(A)" * 100_000, {"A": "x" * 100_000})
