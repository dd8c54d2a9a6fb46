import random

import pytest

from apiserver.catalog.release import release_for
from apiserver.catalog.resources import builtin_resources
from apiserver.config import Config
from tests.differential import corpus, report
from tests.differential.comparing import compare
from tests.differential.mutations import Mutator
from tests.differential.servers import Answer, connect
from tests.differential.trial import Trial
from tests.differential.values import Values

# The strict figure in docs/compatibility.md.
PUBLISHED = 0.997
RUN = corpus.new_run()
SAMPLES = corpus.load(RUN, release_for(Config()))


def test_a_short_run_agrees_with_kube_apiserver(apiserver, reference_kubeconfig):
    with connect(reference_kubeconfig) as reference, connect(apiserver.kubeconfig) as ours:
        trial = Trial(reference, ours, Values(SAMPLES), run=RUN, seed=1)
        cases = [case for samples in SAMPLES.values() for case in trial.run(samples, 10)]
    assert report.strict_agreement(cases) >= PUBLISHED, report.digest(cases, 20)


def test_every_stored_resource_has_a_sample():
    assert {resource for resource in builtin_resources() if resource.is_stored} < SAMPLES.keys()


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
