"""What an admission plugin is."""

from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context


class Plugin:
    """Overrides one step or both. Either refuses a write by raising ApiError."""

    def __init__(self, context: Context) -> None:
        self.context = context

    async def mutate(self, attempt: Attempt) -> None:
        """Changes `attempt.new`, and keeps it in normal form."""

    async def validate(self, attempt: Attempt) -> None:
        """Sees the object as it will be stored."""
