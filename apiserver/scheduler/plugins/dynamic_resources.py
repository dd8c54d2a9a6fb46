"""Devices: a pod goes where its ResourceClaims are allocated, or can be."""

import math
from collections.abc import Hashable
from functools import partial

from apiserver.apis.shared import resource_claims
from apiserver.apis.shared.placement import matches_node_selector
from apiserver.apis.shared.resource_claims import (
    DELETE_PROTECTION,
    MOST_RESERVATIONS,
    RESOURCE_CLAIMS,
)
from apiserver.client.objects import controller_of, is_deleting, key_of, with_metadata
from apiserver.client.protocols import Client
from apiserver.client.writes import remove
from apiserver.clock import Clock
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.scheduler.devices import extended
from apiserver.scheduler.devices.allocation import allocation_of, binding_deadline
from apiserver.scheduler.devices.inventory import Inventory
from apiserver.scheduler.devices.options import AllocationError, obstacle_in, requests_of, ways_to_meet
from apiserver.scheduler.devices.pools import has_binding_conditions
from apiserver.scheduler.devices.search import Pick, Search
from apiserver.scheduler.devices.searches import Searches
from apiserver.scheduler.framework import Change, NotReadyError, Plugin, Rejection, SchedulingError, UnschedulableError
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot

_ELSEWHERE = Rejection(("resourceclaim not available on the node",), Change.DEVICES)
_NO_DEVICES = Rejection(("cannot allocate all claims",), Change.DEVICES)
_INVALID_POOLS = Rejection(("invalid resource pools were encountered",), Change.DEVICES)
_TIMED_OUT = Rejection(("timed out trying to allocate devices",), Change.DEVICES)
_MOST_SUBREQUESTS = 8


class DynamicResources(Plugin):
    """Its filter only looks up a node's search, which may be long. So the scheduler runs `searches`, and asks again."""

    def __init__(
        self, pod: PodInfo, providers: dict[str, str], inventory: Inventory, snapshot: Snapshot, clock: Clock
    ) -> None:
        """`providers` has the class of each extended resource that the pod asks for."""
        self._pod = pod.pod
        self._inventory = inventory
        self._release = inventory.release
        self._clock = clock
        claims = _claims_of(pod, inventory)
        # The claim that an earlier attempt made for the extended resources, if there is one.
        self._made = inventory.claims.index(extended.by_pod).objects(pod.pod["metadata"]["uid"]) if providers else []
        self._providers = {} if self._made else providers
        self._allocated = [claim for claim in claims if "allocation" in claim["status"]] + self._made
        self._unallocated = [claim for claim in claims if "allocation" not in claim["status"]]
        for claim in self._allocated:
            is_full = len(claim["status"].get("reservedFor", ())) >= MOST_RESERVATIONS
            if is_full and not resource_claims.is_reserved_for(claim, pod.pod):
                raise UnschedulableError("resourceclaim in use")
        self._in_the_way = list(filter(self._is_spoilt, self._allocated))
        self._has_spoilt_claim = bool(self._in_the_way)
        self._specs = [claim["spec"] for claim in self._unallocated]
        self._classes = self._find_classes()
        for position, spec in enumerate(self._specs):
            if why := obstacle_in(spec, self._release):
                raise self._failure(AllocationError(why, position))
        self._wishes: dict[tuple[str, ...], extended.Wish] = {}
        # For each node that has passed the filter.
        self._picks: dict[NodeInfo, tuple[Pick, ...]] = {}
        self._asked = json.encode([self._specs, self._providers and extended.wish_of(pod.spec, self._providers)])
        self.searches = snapshot.derived(
            (Searches, self._asked, inventory.version), lambda: Searches(inventory, snapshot.mark_changed)
        )
        self.signature = None if self._allocated else self.searches
        has_choices = any("firstAvailable" in request for spec in self._specs for request in requests_of(spec))
        self.weight = 2 if has_choices and self._release.minor >= 35 else 0

    @property
    def likeness(self) -> Hashable:
        return None if self._allocated else self._asked

    def filter(self, node: NodeInfo) -> Rejection | None:
        if self._has_spoilt_claim:
            return _ELSEWHERE
        for claim in self._allocated:
            if not matches_node_selector(claim["status"]["allocation"].get("nodeSelector"), node.node):
                if claim not in self._in_the_way:
                    self._in_the_way.append(claim)
                return _ELSEWHERE
        if not self._specs and not self._wish_at(node):
            return None
        search = self.searches.at(node, self._new_search)
        if search.error:
            raise self._failure(search.error)
        if not search.is_over:
            return _TIMED_OUT
        if search.picks is None:
            return _INVALID_POOLS if search.has_invalid_pools else _NO_DEVICES
        self._picks[node] = search.picks
        return None

    def score(self, node: NodeInfo) -> int:
        """Higher where the earlier choices of firstAvailable can be had."""
        options = {pick.option for pick in self._picks[node]}
        return sum(_MOST_SUBREQUESTS - option.preference for option in options if option.preference is not None)

    async def reserve(self, node: NodeInfo, client: Client) -> bool:
        claims = list(self._unallocated)
        if wish := self._wish_at(node):
            claims.append(await self._make_claim(wish, client))
        reserved = []
        for position, claim in enumerate(claims):
            own = [pick for pick in self._picks.get(node, ()) if pick.option.claim == position]
            allocation = allocation_of(claim["spec"], own, self._classes, node.name, self._release, self._clock.now())
            reserved.append(await self._write_status(await _protect(claim, client), {"allocation": allocation}, client))
        for claim in self._allocated:
            is_reserved = resource_claims.is_reserved_for(claim, self._pod)
            reserved.append(claim if is_reserved else await self._write_status(claim, claim["status"], client))
        deadlines = [deadline for claim in reserved if (deadline := self._deadline(claim)) is not None]
        self.waits_until = min(deadlines, default=math.inf)
        return not deadlines

    async def deallocate(self, client: Client) -> bool:
        """Frees a claim that keeps the pod off a node and that no other pod uses. Returns whether it did."""
        for claim in self._in_the_way:
            users = {each["uid"] for each in claim["status"].get("reservedFor", ())}
            if users <= {self._pod["metadata"]["uid"]}:
                await client.update_status(RESOURCE_CLAIMS, claim, {})
                if claim in self._made:
                    await remove(client, RESOURCE_CLAIMS, claim)
                return True
        return False

    def _is_spoilt(self, claim: Object) -> bool:
        """Whether an earlier attempt has left the claim of no use on any node."""
        if "allocation" not in claim["status"]:
            return True
        deadline = self._deadline(claim)
        return deadline is not None and deadline <= self._clock.now()

    def _deadline(self, claim: Object) -> float | None:
        return binding_deadline(claim) if has_binding_conditions(self._release) else None

    def _wish_at(self, node: NodeInfo) -> extended.Wish | None:
        """A node that has an extended resource itself, from a device plugin, needs no device for it."""
        lacking = tuple(name for name in self._providers if not node.allocatable.get(name))
        if lacking and lacking not in self._wishes:
            self._wishes[lacking] = extended.wish_of(
                self._pod["spec"], {each: self._providers[each] for each in lacking}
            )
        return self._wishes.get(lacking)

    def _new_search(self, node: NodeInfo) -> Search:
        wish = self._wish_at(node)
        specs = [*self._specs, wish.spec] if wish else self._specs
        return Search(specs, self._classes, partial(self._inventory.offer_at, node.node))

    async def _make_claim(self, wish: extended.Wish, client: Client) -> Object:
        claim = await client.create(RESOURCE_CLAIMS, extended.new_claim(self._pod, wish.spec))
        namespace, name = key_of(self._pod)
        made = {"resourceClaimName": claim["metadata"]["name"], "requestMappings": wish.mappings}
        patch = {"status": {"extendedResourceClaimStatus": made}}
        await client.patch("pods", name, namespace, patch, subresource="status")
        return claim

    async def _write_status(self, claim: Object, status: Object, client: Client) -> Object:
        return await client.update_status(RESOURCE_CLAIMS, claim, resource_claims.reserved_for(status, self._pod))

    def _failure(self, error: AllocationError) -> SchedulingError:
        names = [*("/".join(key_of(claim)) for claim in self._unallocated), "for the extended resources"]
        whose = "" if error.claim is None else f"claim {names[error.claim]}: "
        return SchedulingError(f'running "DynamicResources" filter plugin: {whose}{error}', Change.DEVICES)

    def _find_classes(self) -> dict[str, Object]:
        wanted = {class_name: resource for resource, class_name in self._providers.items()}
        for ways in (ways_to_meet(request) for spec in self._specs for request in requests_of(spec)):
            wanted |= {asked["deviceClassName"]: name for name, asked in ways.items()}
        classes = {}
        for class_name, request in wanted.items():
            device_class = self._inventory.classes.get(class_name)
            if device_class is None:
                raise UnschedulableError(f"request {request}: device class {class_name} does not exist", Change.DEVICES)
            classes[class_name] = device_class
        return classes


async def _protect(claim: Object, client: Client) -> Object:
    finalizers = claim["metadata"].get("finalizers", [])
    if DELETE_PROTECTION in finalizers:
        return claim
    return await client.update(RESOURCE_CLAIMS, with_metadata(claim, finalizers=[*finalizers, DELETE_PROTECTION]))


def _claims_of(pod: PodInfo, inventory: Inventory) -> list[Object]:
    generated = {entry["name"] for entry in pod.spec.get("resourceClaims", ()) if "resourceClaimTemplateName" in entry}
    claims = {}
    for entry, name in resource_claims.resource_claim_names(pod.pod).items():
        if name == "":
            continue
        claim = inventory.claims.get(name, pod.namespace) if name else None
        if claim is None or is_deleting(claim):
            raise NotReadyError
        if entry in generated and controller_of(claim).get("uid") != pod.pod["metadata"]["uid"]:
            raise NotReadyError
        claims[name] = claim
    return list(claims.values())
