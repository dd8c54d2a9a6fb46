"""Spreads endpoints over EndpointSlices so that a change rewrites as few of them as it can."""

from dataclasses import dataclass, field

from apiserver.client.objects import labels_of
from apiserver.client.protocols import Client, Informer
from apiserver.client.writes import remove
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.well_known import ENDPOINT_SLICES, SERVICE_NAME_LABEL

MANAGED_BY = "endpointslice.kubernetes.io/managed-by"


def by_service(endpoint_slice: Object) -> list[str]:
    labels = labels_of(endpoint_slice)
    return [f"{labels.get(MANAGED_BY)} {endpoint_slice['metadata']['namespace']}/{labels.get(SERVICE_NAME_LABEL)}"]


def slices_of(informer: Informer, manager: str, namespace: str, service: str) -> list[Object]:
    return informer.index(by_service).objects(f"{manager} {namespace}/{service}")


@dataclass
class Group:
    """Endpoints that may share a slice, since they have the same family and ports."""

    address_type: str
    ports: list[Object]
    endpoints: list[Object] = field(default_factory=list)


def group_key(address_type: str, ports: list[Object] | None) -> bytes:
    return json.encode_sorted([address_type, ports or []])


def _identity(endpoint: Object) -> tuple[str, str]:
    return endpoint["addresses"][0], endpoint.get("targetRef", {}).get("uid", "")


def distribute(group: Group, existing: list[Object], size: int) -> list[tuple[Object | None, list[Object]]]:
    """Each slice with the endpoints that it is to have. None stands for a new slice. One that is left out is to go."""
    unplaced = {_identity(endpoint): endpoint for endpoint in group.endpoints}
    placed = []
    for each in existing:
        identities = dict.fromkeys(map(_identity, each["endpoints"] or ()))
        placed.append((each, [unplaced.pop(identity) for identity in identities if identity in unplaced]))
    rest = list(unplaced.values())
    # Slices that must be written anyway are filled first.
    for each, endpoints in sorted(placed, key=lambda pair: pair[1] == pair[0]["endpoints"]):
        room = max(size - len(endpoints), 0)
        if endpoints != each["endpoints"] or len(rest) <= room:
            endpoints += rest[:room]
            del rest[:room]
    result: list[tuple[Object | None, list[Object]]] = [pair for pair in placed if pair[1]]
    result += [(None, rest[start : start + size]) for start in range(0, len(rest), size)]
    return result or [(existing[0] if existing else None, [])]


async def write_slices(
    client: Client,
    existing: list[Object],
    groups: dict[bytes, Group],
    metadata: Object,
    stamp: dict[str, str],
    size: int,
) -> None:
    """Makes the slices hold the groups. Each gets `metadata`, and the annotations `stamp` whenever it is written."""
    fitting: dict[bytes, list[Object]] = {}
    for each in existing:
        fitting.setdefault(group_key(each["addressType"], each["ports"]), []).append(each)
    planned = [
        (old, group, endpoints)
        for key, group in groups.items()
        for old, endpoints in distribute(group, fitting.get(key, []), size)
    ]
    kept = {old["metadata"]["name"] for old, _, _ in planned if old}
    spare = [each for each in existing if each["metadata"]["name"] not in kept]
    for old, group, endpoints in planned:
        # A slice that is to go takes the place of a new one, so that its readers see no gap.
        old = old or _take(spare, group.address_type)
        content = {"addressType": group.address_type, "endpoints": endpoints or None, "ports": group.ports or None}
        if old is None or not _has(old, content, metadata):
            annotations = {**metadata.get("annotations", {}), **stamp}
            wanted = {
                "metadata": {**(old["metadata"] if old else {}), **metadata, "annotations": annotations},
                **content,
            }
            await (client.update if old else client.create)(ENDPOINT_SLICES, wanted)
    for each in spare:
        await remove(client, ENDPOINT_SLICES, each)


def _take(spare: list[Object], address_type: str) -> Object | None:
    """A slice's family cannot be changed."""
    for position, each in enumerate(spare):
        if each["addressType"] == address_type:
            return spare.pop(position)
    return None


def _has(endpoint_slice: Object, content: Object, metadata: Object) -> bool:
    found = endpoint_slice["metadata"]
    return (
        all(endpoint_slice[name] == value for name, value in content.items())
        and all(found.get(name) == metadata[name] for name in ("labels", "ownerReferences"))
        and metadata.get("annotations", {}).items() <= found.get("annotations", {}).items()
    )
