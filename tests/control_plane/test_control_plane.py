"""The real kube-controller-manager and kube-scheduler, unmodified, on this server with its own controllers off."""

import asyncio
import re

import pytest

from apiserver.testing import ApiServer
from tests.control_plane import scenarios
from tests.support.api import connected
from tests.support.control_plane import control_plane
from tests.support.reference import kube_apiserver

# Controllers act on caches that lag, so on any server they may lose a race for one of the scenarios' objects.
LOST_RACE = re.compile(
    r"the object has been modified|being terminated"
    r"|(?=.*test[0-9a-f]{8}).*(not found|already exists|Precondition failed)"
    # The quota controller does not name the namespace, which a scenario has just deleted.
    r'|resourcequotas \\"a\\" not found'
)


def play_all(kubeconfig, folder, own_names=None):
    """Runs the scenarios together, since they mostly wait. Gives each one's failure or None, and the logged errors."""

    async def play(scenario):
        async with connected(kubeconfig) as api:
            await scenario(api)

    async def together():
        return await asyncio.gather(*map(play, scenarios.ALL), return_exceptions=True)

    asyncio.run(play(scenarios.prepare))
    with control_plane(kubeconfig, folder, leader_elect=True, own_names=own_names) as plane:
        failures = asyncio.run(together())
        plane.check_running()
        return dict(zip(scenarios.ALL, failures, strict=True)), plane.errors()


def by_form(errors):
    """Keyed so that the same complaint about another object counts as the same."""
    return {re.sub(r"[\w./-]*\d[\w./-]*(?![\d:]*\])", "_", line): line for line in errors if not LOST_RACE.search(line)}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with ApiServer(controllers="none") as server:
        folder = tmp_path_factory.mktemp("control-plane")
        return *play_all(server.kubeconfig, folder, server.kubeconfig_for), server.requests


@pytest.mark.parametrize("scenario", scenarios.ALL, ids=lambda scenario: scenario.__name__)
def test_scenario(played, scenario):
    failures, errors, _ = played
    if failure := failures[scenario]:
        failure.add_note("\n".join(errors[-20:]))
        raise failure


def test_no_request_is_refused_but_for_losing_a_race(played):
    *_, requests = played
    assert len(requests) > 200
    assert [str(each) for each in requests if each.status >= 400 and each.status not in (403, 404, 409)] == []


def test_the_default_roles_are_enough_for_each_controller(played):
    _, errors, requests = played
    assert "system:serviceaccount:kube-system:replicaset-controller" in {each.user for each in requests}
    assert [line for line in errors if re.search(r"User \S+ cannot", line)] == []


def test_no_error_is_logged_that_is_not_logged_on_kube_apiserver(played, tmp_path):
    _, errors, _ = played
    unexplained = by_form(errors)
    if unexplained:
        with kube_apiserver(tmp_path) as kubeconfig:
            _, expected = play_all(kubeconfig, tmp_path)
        unexplained = {form: line for form, line in unexplained.items() if form not in by_form(expected)}
    assert list(unexplained.values()) == []
