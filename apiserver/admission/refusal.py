"""How a built-in plugin says no."""

from apiserver.attributes import Attributes
from apiserver.meta import errors
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError


def refusal(attributes: Attributes, *reasons: str) -> ApiError:
    name = attributes.name or at(attributes.new, "metadata", "generateName") or "Unknown"
    why = reasons[0] if len(reasons) == 1 else f"[{', '.join(reasons)}]"
    return errors.forbidden(attributes.resource, name, why)
