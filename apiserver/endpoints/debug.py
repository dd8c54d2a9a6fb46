"""/debug: each cacher's state, pausing and resuming one, and what tests need where the server allows faults."""

import msgspec

from apiserver.codec import DecodeError, json
from apiserver.context import Context
from apiserver.endpoints import scripts
from apiserver.endpoints.encoders import encode
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.messages import JSON, Request, Response
from apiserver.faults import Restart, parse_fault
from apiserver.machines.usage import parse_usage
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.registry.registry import Registry


class Debug:
    def __init__(self, registry: Registry, injector: Injector | None, context: Context) -> None:
        self._registry = registry
        self._injector = injector
        self._context = context
        self._machines = context.machines
        self._supervisor = context.supervisor

    async def answer(self, request: Request, rest: list[str]) -> Response | None:
        match rest:
            case ["cachers"]:
                _require(request, "GET")
                cachers = sorted(self._registry.cachers.values(), key=lambda cacher: cacher.name)
                return encode(request, JSON, {"items": [cacher.status() for cacher in cachers]})
            case ["cachers", resource]:
                _require(request, "GET")
                return encode(request, JSON, self._registry.find_cacher(resource).status())
            case ["cachers", resource, "pause" | "resume" as action]:
                _require(request, "POST")
                cacher = self._registry.find_cacher(resource)
                (cacher.pause if action == "pause" else cacher.resume)()
                await cacher.settled()
                return encode(request, JSON, cacher.status())
            case ["scripts"] | ["scripts", _]:
                self._allowed_injector()
                return await scripts.answer(self._machines, request, rest[1:])
            case ["faults"] if request.method == "POST":
                return encode(request, JSON, await self._inject(request), 201)
            case ["faults"] | ["faults", _]:
                return encode(request, JSON, self._show_or_clear(request, rest[1:]))
            case ["usage"]:
                return encode(request, JSON, await self._usage(request), 201 if request.method == "POST" else 200)
            case ["settle" | "history" | "rbac" as page]:
                return encode(request, JSON, await self._inspect(request, page))
        return None

    async def _inspect(self, request: Request, page: str) -> Object:
        from apiserver.endpoints import inspection

        journal = self._context.journal
        if not journal:
            raise ApiError(403, "Forbidden", "the server keeps no journal: start it with --allow-faults")
        _require(request, "GET", *(["POST"] if page == "settle" else []))
        return await inspection.answer(page, request, journal, self._context, self._registry)

    async def _usage(self, request: Request) -> Object:
        """POST sets the usage of some pods, and DELETE forgets all that was set."""
        self._allowed_injector()
        _require(request, "GET", "POST", "DELETE")
        usage = self._machines.usage
        if request.method == "POST":
            await self._supervisor.until_idle()
            try:
                usage.set(parse_usage(json.decode(await request.read_body())))
            except (DecodeError, ValueError) as error:
                raise errors.bad_request(f"the body does not describe a usage: {error}") from None
        elif request.method == "DELETE":
            usage.clear()
        return {"items": msgspec.to_builtins(usage.rules)}

    def _allowed_injector(self) -> Injector:
        if not self._injector:
            raise ApiError(403, "Forbidden", "faults are off: start the server with --allow-faults")
        return self._injector

    async def _inject(self, request: Request) -> Object:
        injector = self._allowed_injector()
        try:
            fault = parse_fault(json.decode(await request.read_body()))
        except (DecodeError, ValueError) as error:
            raise errors.bad_request(f"the body does not describe a fault: {error}") from None
        if isinstance(fault, Restart):
            # A restart ends this very connection, so it begins once the answer is on its way.
            self._supervisor.start_service(injector.inject(fault), "a restart")
            return {"type": "restart"}
        return (await injector.inject(fault)).status()

    def _show_or_clear(self, request: Request, ids: list[str]) -> Object:
        injector = self._allowed_injector()
        _require(request, "GET", "DELETE")
        chosen = [each for each in injector.active.values() if not ids or [str(each.id)] == ids]
        if ids and not chosen:
            raise ApiError(404, "NotFound", "no such fault is active")
        if request.method == "DELETE":
            for injected in chosen:
                injector.clear(injected)
        return chosen[0].status() if ids else {"items": [injected.status() for injected in chosen]}


def _require(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise errors.method_not_allowed()
