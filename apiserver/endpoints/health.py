"""/livez, /readyz and /healthz."""

from apiserver.endpoints.messages import Request, Response, text_response
from apiserver.meta.errors import ApiError
from apiserver.registry.registry import Registry


class Health:
    def __init__(self, registry: Registry, name: str) -> None:
        self._registry = registry
        self._name = name
        # A restart would not mend storage, so liveness does not depend on it.
        self._checks = ["ping"] if name == "livez" else ["ping", "etcd", "feed"]

    async def answer(self, request: Request, rest: list[str]) -> Response | None:
        if rest and "/".join(rest) not in self._checks:
            return None
        checks = rest or [check for check in self._checks if check not in request.values("exclude")]
        passed = {check: await self._passes(check) for check in checks}
        lines = [f"[+]{check} ok" if ok else f"[-]{check} failed: reason withheld" for check, ok in passed.items()]
        if not all(passed.values()):
            return text_response("\n".join([*lines, f"{self._name} check failed\n"]), 500)
        return text_response(
            "\n".join([*lines, f"{self._name} check passed\n"]) if "verbose" in request.query else "ok"
        )

    async def _passes(self, check: str) -> bool:
        if check == "ping":
            return True
        feed = self._registry.feed
        try:
            revision = await feed.store.revision()
        except ApiError:
            return False
        return check == "etcd" or not feed.trouble or await feed.wait_until(lambda: not feed.trouble, revision)
