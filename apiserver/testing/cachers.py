"""A test's handle on one resource's cacher."""

from apiserver.cacher.cacher import Cacher
from apiserver.testing.thread import ServerThread


class CacherHandle:
    """One resource's cacher."""

    def __init__(self, thread: ServerThread, resource: str) -> None:
        self._thread = thread
        self._resource = resource
        thread.call(self._find)

    def _find(self) -> Cacher:
        return self._thread.server.registry.find_cacher(self._resource)

    @property
    def state(self) -> str:
        """initializing, ready, paused or stopped."""
        return self._find().state.value

    def pause(self) -> None:
        """Reads and watches go to storage from now on."""
        self._thread.call(self._find().pause)

    def resume(self) -> None:
        """Returns once the cacher is ready again."""
        self._thread.call(self._find().resume)
        self._thread.run(self._find().settled())
