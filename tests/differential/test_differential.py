import random

import pytest

from apiserver.catalog.release import release_for
from apiserver.catalog.resources import builtin_resources
from apiserver.config import Config
from tests.differential import corpus, known, report, surface
from tests.differential.comparing import compare
from tests.differential.mutations import Mutator
from tests.differential.servers import Answer, connect
from tests.differential.trial import Case, Trial
from tests.differential.values import Values
from tests.support.reference import kube_apiserver

RUN = corpus.new_run()
SAMPLES = corpus.load(RUN, release_for(Config()))


@pytest.mark.timeout(900)
def test_a_short_run_has_only_known_differences(apiserver, reference_kubeconfig):
    with connect(reference_kubeconfig) as reference, connect(apiserver.kubeconfig) as ours:
        trial = Trial(reference, ours, Values(SAMPLES), run=RUN, seed=1)
        cases = [case for samples in SAMPLES.values() for case in trial.run(samples, 20)]
    assert not known.unknown(cases), report.digest(known.unknown(cases), 20)


@pytest.mark.parametrize(
    "listed", [each for each in known.KNOWN if each.example], ids=lambda each: each.example.__name__
)
def test_a_known_difference_is_still_there(listed, apiserver, reference_kubeconfig):
    answers = []
    for kubeconfig in (reference_kubeconfig, apiserver.kubeconfig):
        with connect(kubeconfig) as server, server.namespace(f"known-{RUN}"):
            answers.append(listed.example(server, f"known-{RUN}"))
            request = server.last_payload
    case = Case("an example", "", request, answers[0].ok, compare(*answers))
    assert listed.explains(case), f"Take it off the list, and out of the docs: {listed.why}"


def test_a_new_server_states_the_same_facts_but_for_the_known_differences(apiserver, tmp_path):
    # Not the session's, to which other tests add roles and definitions.
    with (
        kube_apiserver(tmp_path) as kubeconfig,
        connect(kubeconfig) as reference,
        connect(apiserver.kubeconfig) as ours,
    ):
        facts = list(surface.cases(reference, ours))
    assert not known.unknown(facts), report.digest(known.unknown(facts), 20)
    assert [each.why for each in known.KNOWN if not each.example and not any(map(each.explains, facts))] == []


def test_one_broken_rule_is_not_taken_for_a_known_difference():
    case = Case("jobs.batch", "create", "", False, compare(refused("spec.parallelism"), accepted("1a2b")))
    assert known.unknown([case, case._replace(difference=None)]) == [case]


def test_every_stored_resource_has_a_sample():
    assert {resource for resource in builtin_resources() if resource.is_stored} < SAMPLES.keys()


@pytest.mark.parametrize("version", ["1.32", "1.33"])
def test_an_earlier_version_has_samples_of_all_that_it_stores(version):
    release = release_for(Config(kubernetes_version=version))
    assert {resource for resource in release.served if resource.is_stored} < corpus.load(RUN, release).keys()


def test_the_seed_decides_the_mutations():
    sample = next(samples[0] for resource, samples in SAMPLES.items() if resource.name == "pods")

    def mutations(seed):
        mutator, source = Mutator(Values(SAMPLES), sample.resource.schema, sample.manifest, bool), random.Random(seed)
        return [mutator.choose(source) for _ in range(50)]

    assert mutations(1) == mutations(1) != mutations(2)


def accepted(uid, *warnings, **content):
    return Answer(201, {"kind": "Job", "metadata": {"uid": uid}, "selector": uid, **content}, list(warnings))


def owned_by(*names):
    return Answer(200, {"kind": "Job", "metadata": {"managedFields": [{"manager": name} for name in names]}}, [])


def refused(field):
    return Answer(422, {"details": {"causes": [{"field": field, "reason": "FieldValueInvalid"}]}}, [])


@pytest.mark.parametrize(
    ("reference", "ours", "aspect"),
    [
        (accepted("1a2b", "old"), accepted("3c4d", "deprecated"), None),
        (accepted("1a2b"), refused("spec"), "verdict"),
        (accepted("1a2b", suspend=False), accepted("3c4d"), "object"),
        (accepted("1a2b", suspend=True), accepted("3c4d", suspend=1), "object"),
        (accepted("1a2b", at="2020-01-01T00:00:00Z"), accepted("3c4d", at="2020-01-02T00:00:00Z"), "object"),
        (owned_by("alice"), owned_by("bob"), "object"),
        (owned_by("alice", "bob"), owned_by("bob", "alice"), None),
        (Answer(500, {}, []), refused("spec"), None),
        (Answer(500, {}, []), accepted("3c4d"), "verdict"),
        (refused("spec.a"), refused("spec.b"), "causes"),
        (accepted("1a2b", "old"), accepted("3c4d"), "warnings"),
    ],
)
def test_differences_are_told_apart(reference, ours, aspect):
    difference = compare(reference, ours)
    assert (difference and difference.aspect) == aspect
