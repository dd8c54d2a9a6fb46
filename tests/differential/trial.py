"""Takes one resource's samples through create, update and the subresources, on both servers."""

import math
import random
from typing import NamedTuple

from tests.differential.comparing import Difference, compare
from tests.differential.mutations import Mutation, Mutator, mutated
from tests.differential.servers import HUNG_UP
from tests.support.api import TABLE

# The subresources that take the whole object, each with the field that it is there to change.
_FACETS = {
    "status": "status",
    "approval": "conditions",
    "finalize": "finalizers",
    "resize": "resources",
    "ephemeralcontainers": "ephemeralContainers",
}


class Case(NamedTuple):
    resource: str
    request: str
    accepted: bool
    difference: Difference | None


class SampleError(Exception):
    """The reference refuses a sample, so its mutations would prove nothing."""


def title(resource):
    return f"{resource.name}/v1" if resource.api_version == "autoscaling/v1" else resource.name


class Trial:
    def __init__(self, reference, ours, values, *, run, seed, managed_fields=False):
        self._servers, self._values = (reference, ours), values
        self._namespace, self._seed, self._managed_fields = f"differential-{run}", seed, managed_fields

    def run(self, samples, count):
        """About `count` cases, shared among the samples of one resource."""
        reference, ours = self._servers
        resource = samples[0].resource
        prefix = f"/apis/{resource.api_version}" if resource.group else "/api/v1"
        scope = f"/namespaces/{self._namespace}" if resource.namespaced else ""
        self._random = random.Random(f"{self._seed} {title(resource)}")
        cases = []
        for sample in samples:
            with reference.namespace(self._namespace), ours.namespace(self._namespace):
                cases += self._try(sample, f"{prefix}{scope}/{resource.plural}", count / len(samples))
        return [case for case in cases if case]

    def _try(self, sample, collection, count):
        manifests = [sample.manifest] * 2
        yield from self._mutate(sample, "POST", collection, manifests, count * (1 if sample.dry_run_only else 0.5))
        if sample.dry_run_only:
            return
        path = f"{collection}/{sample.name}"
        created = [server.store(collection, sample.manifest) for server in self._servers]
        yield self._case(sample, "create", created, must_pass=True)
        if not all(answer.ok for answer in created):
            return
        yield from self._update(sample, path, count * (0.25 if sample.status else 0.5))
        if sample.status:
            bodies = self._with_status(sample, path)
            written = [s.send("PUT", f"{path}/status", body) for s, body in zip(self._servers, bodies, strict=True)]
            yield self._case(sample, "write the status", written, must_pass=True)
            yield from self._update(sample, path, count * 0.25)
        yield from self._conventions(sample, path)

    def _conventions(self, sample, path):
        """What differs by kind without any field saying so."""
        unversioned = [mutated(obj, [Mutation("drop", ("metadata", "resourceVersion"))]) for obj in self._current(path)]
        absent = mutated(sample.manifest, [Mutation("set", ("metadata", "name"), f"{sample.name}-2")])
        for request, method, target, bodies in (
            ("PUT with no resourceVersion", "PUT", path, unversioned),
            ("PUT of an absent object", "PUT", f"{path}-2", [absent] * 2),
            ("DELETE", "DELETE", path, [None] * 2),
        ):
            yield self._case(sample, request, self._rehearse(method, target, bodies))

    def _rehearse(self, method, path, bodies):
        return [s.send(method, f"{path}?dryRun=All", body) for s, body in zip(self._servers, bodies, strict=True)]

    def _update(self, sample, path, count):
        yield self._case(sample, "get as a Table", [server.send("GET", path, None, TABLE) for server in self._servers])
        facets = [name for name in _FACETS if name in sample.resource.subresources]
        yield from self._mutate(sample, "PUT", path, self._current(path), count * (0.6 if facets else 1))
        for name in facets:
            bodies, share = self._with_status(sample, path), 0.4 / len(facets)
            yield from self._mutate(sample, "PUT", f"{path}/{name}", bodies, count * share, name)

    def _current(self, path):
        return [server.send("GET", path).body for server in self._servers]

    def _with_status(self, sample, path):
        return [{**obj, "status": {**obj.get("status", {}), **(sample.status or {})}} for obj in self._current(path)]

    def _mutate(self, sample, method, path, bodies, count, facet=""):
        def is_of_interest(steps):
            return _FACETS[facet] in steps if facet else steps[0] != "status"

        mutator = Mutator(self._values, sample.resource.schema, bodies[0], is_of_interest)
        for _ in range(math.ceil(count)):
            mutations = mutator.choose(self._random)
            answers = self._rehearse(method, path, [mutated(body, mutations) for body in bodies])
            request = f"{method}{facet and ' /'}{facet}: {', '.join(map(str, mutations))}"
            yield self._case(sample, request, answers)

    def _case(self, sample, request, answers, *, must_pass=False):
        if must_pass and not answers[0].ok:
            raise SampleError(f"{title(sample.resource)} {sample.name}: {answers[0].body.get('message')}")
        if answers[0][0] == HUNG_UP and not answers[1].ok:
            return None  # The reference crashed, so there is no verdict to compare with.
        difference = compare(*answers, managed_fields=self._managed_fields)
        return Case(title(sample.resource), f"{sample.name} {request}", answers[0].ok, difference)
