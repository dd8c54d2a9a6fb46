"""Gives a request its FlowSchema, its level and its seats, or refuses it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from apiserver.apis.flowcontrol.initial import DEFAULT_LEVELS, FLOW_SCHEMAS, LEVELS, MANDATORY, default_schemas
from apiserver.client.protocols import Informer
from apiserver.clock import real_monotonic
from apiserver.config import StartupError
from apiserver.context import Context
from apiserver.flowcontrol.levels import Level, share_out, shares_of
from apiserver.flowcontrol.queues import RejectedError, Ticket
from apiserver.flowcontrol.schemas import FlowSchema
from apiserver.meta import Object, errors
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User
from apiserver.metrics import Counter, Histogram, Labels, Metric, Sample

# How often levels lend and reclaim seats. Upstream's period.
SHARING_SECONDS = 10
_PREFIX = "apiserver_flowcontrol_"
_LABELS = ("flow_schema", "priority_level")


class FlowControl:
    def __init__(self, context: Context) -> None:
        self._stored_schemas = context.informers.informer(FLOW_SCHEMAS)
        self._stored_levels = context.informers.informer(LEVELS)
        self._defaults = default_schemas(context.release.minor)
        self._clock = context.clock
        self._server_seats = context.config.max_requests_inflight + context.config.max_mutating_requests_inflight
        if self._server_seats <= 0:
            raise StartupError("priority and fairness needs seats: --max-requests-inflight must be above 0")
        # Of the two informers, when what follows was last derived from them.
        self._versions = (-1, -1)
        self._exempt_versions = (-1, -1)
        self._schemas: list[FlowSchema] = []
        self._levels: dict[str, Level] = {}
        self._next_sharing = 0.0
        self.dispatched = Counter(_PREFIX + "dispatched_requests_total", "Requests that were let in.", *_LABELS)
        self._rejected = Counter(_PREFIX + "rejected_requests_total", "Requests answered with 429.", *_LABELS, "reason")
        self._waits = Histogram(_PREFIX + "request_wait_duration_seconds", "Time in a queue.", *_LABELS, "execute")
        self._queued: defaultdict[Labels, int] = defaultdict(int)
        self._executing: defaultdict[Labels, int] = defaultdict(int)
        self._seats: defaultdict[Labels, int] = defaultdict(int)

    def classify(self, user: User, info: RequestInfo) -> tuple[FlowSchema, Level]:
        # The schema `exempt` is fixed and comes first, so the admin's requests need none of the others compiled.
        if MASTERS in user.groups:
            if self._exempt_versions != (self._stored_schemas.version, self._stored_levels.version):
                self._read_exempt()
            return self._exempt
        self._follow_configuration()
        schema = next((each for each in self._schemas if each.matches(user, info)), self._catch_all)
        return schema, self._levels[schema.level]

    async def acquire(self, schema: FlowSchema, flow: str, seats: int, patience: float) -> Callable[[], None]:
        """Waits for seats, and returns the function that gives them back. Raises 429."""
        labels = schema.labels
        level = self._levels[schema.level]
        if self._clock.monotonic() >= self._next_sharing:
            self._share_out()
        arrived = real_monotonic()
        ticket = level.queues.try_acquire(seats) or await self._wait(level, labels, flow, seats, patience)
        started = real_monotonic()
        self._waits.observe((*labels, "true"), started - arrived)
        self.dispatched.increment(labels)
        self._executing[labels] += 1
        self._seats[labels] += seats

        def release() -> None:
            self._executing[labels] -= 1
            self._seats[labels] -= seats
            level.queues.release(ticket, real_monotonic() - started)

        return release

    def metrics(self) -> Iterator[Metric]:
        self._follow_configuration()
        if self._clock.monotonic() >= self._next_sharing:
            self._share_out()
        yield from (self.dispatched, self._rejected, self._waits)
        for name, description, values in (
            ("current_inqueue_requests", "Requests that wait for seats.", self._queued),
            ("current_executing_requests", "Requests that have seats.", self._executing),
            ("current_executing_seats", "Seats in use.", self._seats),
        ):
            for labels, value in values.items():
                yield Sample(_PREFIX + name, description, dict(zip(_LABELS, labels, strict=True)), value)
        for level in self._levels.values():
            of = {"priority_level": level.name}
            yield Sample(_PREFIX + "nominal_limit_seats", "Seats by the level's shares.", of, level.nominal)
            yield Sample(_PREFIX + "lower_limit_seats", "Seats that it never lends.", of, level.lowest)
            yield Sample(_PREFIX + "upper_limit_seats", "Seats with all that it may borrow.", of, level.highest)
            yield Sample(_PREFIX + "current_limit_seats", "Seats that it has now.", of, level.queues.limit)

    async def _wait(self, level: Level, labels: Labels, flow: str, seats: int, patience: float) -> Ticket:
        arrived = real_monotonic()
        self._queued[labels] += 1
        try:
            return await level.queues.wait(flow, seats, patience)
        except RejectedError as rejection:
            self._rejected.increment((*labels, str(rejection)))
            self._waits.observe((*labels, "false"), real_monotonic() - arrived)
            raise errors.throttled() from None
        finally:
            self._queued[labels] -= 1

    def _read_exempt(self) -> None:
        self._exempt_versions = (self._stored_schemas.version, self._stored_levels.version)
        level = Level("exempt")
        level.configure(self._stored_levels.get("exempt") or DEFAULT_LEVELS["exempt"], 0, 0)
        self._exempt = FlowSchema(self._stored_schemas.get("exempt") or self._defaults["exempt"]), level

    def _follow_configuration(self) -> None:
        versions = (self._stored_schemas.version, self._stored_levels.version)
        if versions == self._versions:
            return
        self._versions = versions
        stored = _in_force(self._stored_levels, DEFAULT_LEVELS)
        seats_per_share = self._server_seats / sum(map(shares_of, stored.values()))
        # A level that is gone still serves those who wait in it, since they hold it.
        self._levels = {name: self._levels.get(name) or Level(name) for name in stored}
        for name, level in self._levels.items():
            level.configure(stored[name], seats_per_share, self._server_seats)
        schemas = {name: FlowSchema(obj) for name, obj in _in_force(self._stored_schemas, self._defaults).items()}
        usable = [schema for schema in schemas.values() if schema.level in self._levels]
        self._schemas = sorted(usable, key=lambda schema: (schema.precedence, schema.name))
        self._catch_all = schemas["catch-all"]
        self._next_sharing = 0.0

    def _share_out(self) -> None:
        self._next_sharing = self._clock.monotonic() + SHARING_SECONDS
        share_out(self._levels.values())


def _in_force(informer: Informer, defaults: dict[str, Object]) -> dict[str, Object]:
    """By name. The defaults hold until any object has been stored, and the mandatory ones even while deleted."""
    if informer.version == 0:
        return defaults
    stored = {obj["metadata"]["name"]: obj for obj in informer.objects()}
    return {name: defaults[name] for name in MANDATORY} | stored
