"""/debug/cachers: each cacher's state, and pausing and resuming one."""

from apiserver.http.messages import JSON, Request, Response
from apiserver.http.presenting import encode
from apiserver.meta import errors
from apiserver.registry.registry import Registry


class Debug:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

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
        return None


def _require(request: Request, method: str) -> None:
    if request.method != method:
        raise errors.method_not_allowed()
