"""How a built-in plugin says no."""

from apiserver.meta import errors
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.registry.calls import Attempt


def refusal(attempt: Attempt, *reasons: str) -> ApiError:
    name = attempt.name or at(attempt.new, "metadata", "generateName") or "Unknown"
    why = reasons[0] if len(reasons) == 1 else f"[{', '.join(reasons)}]"
    return errors.forbidden(attempt.call.resource, name, why)
