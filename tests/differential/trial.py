"""Takes one resource's samples through create, update, patch, apply and the subresources, on both servers.

All but a few writes are dry runs, so that each case starts from the same object on both servers.
"""

import random
from contextlib import ExitStack
from typing import NamedTuple

from apiserver.patch.layout import layout_of
from tests.differential import patches
from tests.differential.comparing import Difference, compare
from tests.differential.mutations import Mutation, Mutator, brief, mutated
from tests.differential.servers import HUNG_UP
from tests.support.api import TABLE

# The subresources that take the whole object, each with the field that it is there to change.
_SUBRESOURCES = {
    "status": "status",
    "approval": "conditions",
    "finalize": "finalizers",
    "resize": "resources",
    "ephemeralcontainers": "ephemeralContainers",
}
# Of a sample's cases.
_CREATE_SHARE = 0.2
_UPDATE_SHARE = 0.5
_APPLY_SHARE = 0.3


class Case(NamedTuple):
    resource: str
    method: str
    request: str
    accepted: bool
    difference: Difference | None


class SampleError(Exception):
    """The reference refuses a sample, so its mutations would prove nothing."""


def title(resource):
    version = resource.api_version.rpartition("/")[2]
    is_secondary = resource.api_version == "autoscaling/v1" or "beta" in version
    return f"{resource.name}/{version}" if is_secondary else resource.name


class Trial:
    def __init__(self, reference, ours, values, *, run, seed):
        self._servers = (reference, ours)
        self._values = values
        self._namespace = f"differential-{run}"
        self._seed = seed

    def run(self, samples, count):
        """About `count` cases, shared among the samples of one resource."""
        resource = samples[0].resource
        prefix = f"/apis/{resource.api_version}" if resource.group else "/api/v1"
        scope = f"/namespaces/{self._namespace}" if resource.namespaced else ""
        collection = f"{prefix}{scope}/{resource.plural}"
        self._random = random.Random(f"{self._seed} {title(resource)}")
        cases = []
        with ExitStack() as stack:
            if resource.is_custom:
                for server in self._servers:
                    stack.enter_context(server.defining(resource.definition, collection))
            for sample in samples:
                for stage in (self._create_and_update, self._apply):
                    with self._servers[0].namespace(self._namespace), self._servers[1].namespace(self._namespace):
                        cases += stage(sample, collection, count / len(samples))
        return [case for case in cases if case]

    def _times(self, count):
        """A range that is `count` long on average."""
        return range(int(count + self._random.random()))

    def _create_and_update(self, sample, collection, count):
        mutator = self._mutator(sample, sample.manifest)
        for _ in self._times(count * (1 - _APPLY_SHARE if sample.dry_run_only else _CREATE_SHARE)):
            mutations = mutator.choose(self._random)
            answers = self._rehearse("POST", collection, [mutated(sample.manifest, mutations)] * 2)
            yield self._case(sample, "create", _described(mutations), answers)
        if sample.dry_run_only:
            return
        path = f"{collection}/{sample.name}"
        created = [server.store(collection, sample.manifest) for server in self._servers]
        yield self._case(sample, "create", "the sample", created, must_pass=True)
        if not all(answer.ok for answer in created):
            return
        count *= _UPDATE_SHARE
        if sample.status:
            count /= 2
            yield from self._update(sample, path, count)
            bodies = self._with_status(sample, path)
            written = [s.send("PUT", f"{path}/status", body) for s, body in zip(self._servers, bodies, strict=True)]
            yield self._case(sample, "update", "/status of the sample", written, must_pass=True)
        yield from self._update(sample, path, count)
        yield from self._conventions(sample, path)

    def _conventions(self, sample, path):
        """What differs by kind without any field saying so."""
        unversioned = [mutated(obj, [Mutation("drop", ("metadata", "resourceVersion"))]) for obj in self._current(path)]
        absent = mutated(sample.manifest, [Mutation("set", ("metadata", "name"), f"{sample.name}-2")])
        yield self._case(sample, "update", "with no resourceVersion", self._rehearse("PUT", path, unversioned))
        yield self._case(sample, "update", "of an absent object", self._rehearse("PUT", f"{path}-2", [absent] * 2))
        yield self._case(sample, "delete", "", self._rehearse("DELETE", path, [None] * 2))

    def _rehearse(self, method, path, bodies):
        return [s.send(method, f"{path}?dryRun=All", body) for s, body in zip(self._servers, bodies, strict=True)]

    def _rehearse_patch(self, path, patch_type, bodies, **query):
        pairs = zip(self._servers, bodies, strict=True)
        return [server.patch(path, patch_type, body, dryRun="All", **query) for server, body in pairs]

    def _update(self, sample, path, count):
        yield self._case(sample, "get", "a Table", [server.send("GET", path, None, TABLE) for server in self._servers])
        names = [name for name in _SUBRESOURCES if name in sample.resource.subresources]
        yield from self._change(sample, path, "", self._current(path), count * (0.6 if names else 1))
        for name in names:
            yield from self._change(sample, path, name, self._with_status(sample, path), count * 0.4 / len(names))

    def _current(self, path):
        return [server.send("GET", path).body for server in self._servers]

    def _with_status(self, sample, path):
        return [{**obj, "status": {**obj.get("status", {}), **(sample.status or {})}} for obj in self._current(path)]

    def _mutator(self, sample, obj, subresource="", **options):
        def is_of_interest(steps):
            return _SUBRESOURCES[subresource] in steps if subresource else steps[0] != "status"

        return Mutator(self._values, sample.resource.schema, obj, is_of_interest, **options)

    def _change(self, sample, path, subresource, bodies, count):
        """Sends each mutation as an update, or as a patch of one of the three types that say what changes."""
        mutator = self._mutator(sample, bodies[0], subresource)
        suffix = subresource and f"/{subresource}"
        methods = ["update", *patches.MAKERS]
        if sample.resource.is_custom:
            methods.remove("strategic")
        if subresource == "finalize":
            methods = ["update"]
        for _ in self._times(count):
            mutations = mutator.choose(self._random)
            method = self._random.choice(methods)
            if method == "update":
                answers = self._rehearse("PUT", path + suffix, [mutated(body, mutations) for body in bodies])
                yield self._case(sample, method, f"{suffix} {_described(mutations)}", answers)
                continue
            # The servers' objects differ in what they allocated, so each gets a patch of its own, by the same choices.
            seed = self._random.random()
            make = patches.MAKERS[method]
            made = [make(random.Random(seed), sample.resource.schema, body, mutations) for body in bodies]
            answers = self._rehearse_patch(path + suffix, method, made, fieldManager="patcher")
            yield self._case(sample, f"{method} patch", f"{suffix} {brief(made[0], 600)}", answers)

    def _apply(self, sample, collection, count):
        """Alice applies the whole sample, and Bob comes to share some of its fields. Then each changes their mind."""
        path = f"{collection}/{sample.name}"
        count *= _APPLY_SHARE
        configs = {"alice": sample.manifest}
        yield from self._apply_mutations(sample, path, configs, count * (1 if sample.dry_run_only else 0.1))
        if sample.dry_run_only:
            return
        head = {name: sample.manifest[name] for name in ("apiVersion", "kind")} | {"metadata": {"name": sample.name}}
        part = patches.part_of(self._random, layout_of(sample.resource.schema), sample.manifest)
        configs["bob"] = part | head | {"metadata": part.get("metadata", {}) | head["metadata"]}
        for manager, config in configs.items():
            answers = [server.store_by_apply(path, config, manager) for server in self._servers]
            yield self._case(sample, "apply", f"by {manager}: {brief(config, 600)}", answers)
            if manager == "alice" and not all(answer.ok for answer in answers):
                return
        yield from self._apply_mutations(sample, path, configs, count * (0.7 if sample.status else 0.9))
        if "scale" in sample.resource.subresources:
            yield from self._scale(sample, f"{path}/scale", count * 0.1)
        if sample.status:
            config = head | {"status": sample.status}
            answers = [server.store_by_apply(f"{path}/status", config, "carol") for server in self._servers]
            yield self._case(sample, "apply", "/status by carol", answers)
            yield from self._apply_mutations(sample, path, {"carol": config, "dan": config}, count * 0.2, "status")

    def _apply_mutations(self, sample, path, configs, count, subresource=""):
        suffix = subresource and f"/{subresource}"
        mutators = {
            manager: self._mutator(sample, config, subresource, is_configuration=True)
            for manager, config in configs.items()
        }
        for _ in self._times(count):
            manager = self._random.choice(list(configs))
            force = self._random.choice(["true", "false"])
            mutations = mutators[manager].choose(self._random)
            bodies = [mutated(configs[manager], mutations)] * 2
            answers = self._rehearse_patch(path + suffix, "apply", bodies, fieldManager=manager, force=force)
            yield self._case(sample, "apply", f"{suffix} by {manager}, force={force}: {_described(mutations)}", answers)

    def _scale(self, sample, path, count):
        for _ in self._times(count):
            spec = self._random.choice([{}, {"replicas": None}, *({"replicas": n} for n in (-1, 0, 1, 2, 3))])
            scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": sample.name}, "spec": spec}
            if self._random.random() < 0.5:
                yield self._case(
                    sample, "merge patch", f"/scale {spec}", self._rehearse_patch(path, "merge", [scale] * 2)
                )
                continue
            force = self._random.choice(["true", "false"])
            answers = self._rehearse_patch(path, "apply", [scale] * 2, fieldManager="scaler", force=force)
            yield self._case(sample, "apply", f"/scale, force={force}: {spec}", answers)

    def _case(self, sample, method, request, answers, *, must_pass=False):
        reference, ours = answers
        if must_pass and not reference.ok:
            raise SampleError(f"{title(sample.resource)} {sample.name}: {reference.body.get('message')}")
        if reference.code == HUNG_UP and not ours.ok:
            return None  # The reference crashed, so there is no verdict to compare with.
        return Case(
            title(sample.resource), method, f"{sample.name} {method} {request}", reference.ok, compare(*answers)
        )


def _described(mutations):
    return ", ".join(map(str, mutations))
