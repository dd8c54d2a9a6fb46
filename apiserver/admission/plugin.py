"""What an admission plugin is."""

from apiserver.attributes import Attributes
from apiserver.client.protocols import Informer
from apiserver.context import Context


class Plugin:
    """Overrides one step or both. Either refuses a write by raising ApiError."""

    # An informer of the objects that configure it, such as LimitRanges. The chain skips it while there are none.
    needs: Informer | None = None

    def __init__(self, context: Context) -> None:
        self.context = context

    @classmethod
    def is_wanted(cls, context: Context) -> bool:
        """For a plugin that depends on a setting or a feature gate, besides being enabled."""
        return True

    def is_on(self, name: str) -> bool:
        """For a class that does the work of several of kube-apiserver's plugins."""
        return name not in self.context.config.disabled_admission_plugins

    async def mutate(self, attributes: Attributes) -> None:
        """Changes `attributes.new`, and keeps it in normal form."""

    async def validate(self, attributes: Attributes) -> None:
        """Sees the object as it will be stored."""
