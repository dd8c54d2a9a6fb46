"""Node ports. One stored bitmap says which are held, and each change to it is a compare-and-swap."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from apiserver.apis.shared.service import spec as facts
from apiserver.apis.shared.service.ranges import port_order
from apiserver.catalog.builtin import schema_of_kind
from apiserver.codec import DecodeError, json, protobuf
from apiserver.meta import Object, errors
from apiserver.meta.problems import Problems, invalid
from apiserver.storage.protocol import ConflictError, Entry, Store

KEY = "ranges/servicenodeports"
_DEFAULT_RANGE = range(30000, 32768)
# A dry run numbers its ports upwards from here, as kube-apiserver's does: no real Service can have them.
_PLACEHOLDERS_AFTER = 32768


@dataclass
class Bitmap:
    """Bit n stands for the range's port n. kube-apiserver stores it as a big-endian number in a RangeAllocation."""

    ports: range = _DEFAULT_RANGE
    bits: int = 0
    revision: int = 0
    # Since it was read.
    taken: list[int] = field(default_factory=list)

    def __contains__(self, port: int) -> bool:
        return port in self.ports and bool(self.bits >> (port - self.ports.start) & 1)

    def take(self, port: int) -> str:
        """Returns why not, or nothing."""
        if port not in self.ports:
            return f"provided port is not in the valid range. The range of valid ports is {self._range_text}"
        if port in self:
            return "provided port is already allocated"
        self.bits |= 1 << (port - self.ports.start)
        self.taken.append(port)
        return ""

    def take_any(self) -> int:
        for port in port_order(self.ports):
            if not self.take(port):
                return port
        raise errors.internal("failed to allocate a nodePort: range is full")

    def free(self, ports: set[int]) -> None:
        self.bits &= ~sum(1 << (port - self.ports.start) for port in ports if port in self.ports)

    @property
    def _range_text(self) -> str:
        return f"{self.ports.start}-{self.ports.stop - 1}"

    def encode(self) -> bytes:
        data = base64.b64encode(self.bits.to_bytes((self.bits.bit_length() + 7) // 8)).decode()
        kind = {"kind": "RangeAllocation", "apiVersion": "v1", "metadata": {}}
        return json.encode({**kind, "range": self._range_text, "data": data})

    @classmethod
    def decode(cls, entry: Entry | None) -> "Bitmap":
        if entry is None:
            return cls()
        try:
            if entry.value.startswith(b"k8s\0"):
                stored = protobuf.decode(entry.value, schema_of_kind("v1", "RangeAllocation"))
            else:
                stored = json.decode(entry.value)
            first, _, last = stored.get("range", "").partition("-")
            ports = range(int(first), int(last) + 1) if first else _DEFAULT_RANGE
            return cls(ports, int.from_bytes(base64.b64decode(stored.get("data") or "")), entry.revision)
        except (DecodeError, ValueError, TypeError, AttributeError) as error:
            raise errors.internal(f"the stored value of {KEY} cannot be read: {error}") from None


class DryRunBitmap(Bitmap):
    """Refuses only a port that is held, and gives out placeholders."""

    def take(self, port: int) -> str:
        if port in self or port in self.taken:
            return "provided port is already allocated"
        self.taken.append(port)
        return ""

    def take_any(self) -> int:
        self.taken.append(max([0, *self.taken]) + 1 if self.taken else _PLACEHOLDERS_AFTER + 1)
        return self.taken[-1]


def held_ports(spec: Object) -> set[int]:
    """An ExternalName Service may name node ports, but it does not hold them."""
    if not spec or not facts.may_have_node_ports(spec):
        return set()
    health = spec.get("healthCheckNodePort") if facts.has_health_check(spec) else None
    return facts.node_ports(spec) | ({health} if health else set())


def assign_node_ports(spec: Object, old: Object, bitmap: Bitmap) -> Problems:
    """Takes the ports that a spec names and `old` does not hold, and fills in the rest. Stops at the first problem."""
    ports = spec.get("ports", [])
    own = facts.node_ports(old) & held_ports(old)
    # On a create, the protocols of one port share a node port, and different ports cannot.
    shared: dict[int, int] = {}
    for index, port in enumerate(ports):
        if number := port.get("nodePort"):
            if number not in own and shared.get(port["port"]) != number and (why := bitmap.take(number)):
                return [invalid(f"ports[{index}].nodePort", number, why)]
            if old:
                own.add(number)
            else:
                shared.setdefault(port["port"], number)
    needs_health_port = facts.has_health_check(spec) and not (old and facts.has_health_check(old))
    if needs_health_port and (number := spec.get("healthCheckNodePort")) and (why := bitmap.take(number)):
        return [invalid("healthCheckNodePort", number, why)]
    if facts.is_given_node_ports(spec):
        for port in ports:
            if "nodePort" not in port:
                port["nodePort"] = shared.get(port["port"]) or bitmap.take_any()
                if not old:
                    shared[port["port"]] = port["nodePort"]
    if needs_health_port and "healthCheckNodePort" not in spec:
        spec["healthCheckNodePort"] = bitmap.take_any()
    return ()


class NodePorts:
    def __init__(self, store: Store) -> None:
        self._store = store
        # This server's own changes take turns, so that a burst of them does not race itself.
        self._turn = asyncio.Lock()
        # Ports that were held with no Service to show for it, and when that was first seen.
        self._unaccounted: dict[int, float] = {}

    async def read(self, kind: type[Bitmap] = Bitmap) -> Bitmap:
        return kind.decode((await self._store.get(KEY))[0])

    async def change(self, edit: Callable[[Bitmap], None]) -> Bitmap:
        """Has `edit` change the bitmap, again if another server comes between."""
        async with self._turn:
            bitmap = await self.read()
            while True:
                before = bitmap.bits
                edit(bitmap)
                try:
                    if bitmap.bits != before:
                        await self._store.put(KEY, bitmap.encode(), expected=bitmap.revision)
                except ConflictError as conflict:
                    bitmap = Bitmap.decode(conflict.current)
                else:
                    for port in bitmap.taken:
                        self._unaccounted.pop(port, None)
                    return bitmap

    async def release(self, ports: set[int]) -> None:
        if ports:
            await self.change(lambda bitmap: bitmap.free(ports))

    async def repair(self, bitmap: Bitmap, services: list[Object], now: float, seen_before: float) -> None:
        """Frees ports that have long had no Service, and records those in use. `services` is the later reading.

        The bitmap has no times, so a leak differs from a write under way only by being seen twice.
        """
        used = {port for service in services for port in held_ports(service["spec"])}
        unused = (port for port in bitmap.ports if port in bitmap and port not in used)
        self._unaccounted = {port: self._unaccounted.get(port, now) for port in unused}
        before = bitmap.bits
        bitmap.free({port for port, since in self._unaccounted.items() if since <= seen_before})
        for port in used:
            bitmap.take(port)
        if bitmap.bits != before:
            with suppress(ConflictError):
                await self._store.put(KEY, bitmap.encode(), expected=bitmap.revision)
