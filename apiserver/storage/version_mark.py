"""Keeps a store from being opened as an earlier version of Kubernetes than the one that wrote it.

Objects are served as they are stored. An earlier version would show fields that it does not have, and its next write
would drop them.
"""

from apiserver.config import StartupError
from apiserver.storage.protocol import ConflictError, Store

_KEY = "apiserver/kubernetes-version"
# Every store that has been used has this key.
_SIGN_OF_USE = "namespaces/default"
# A used store without a mark was written as this version. So that version need not write one.
_UNMARKED_MINOR = 34


async def mark_version(store: Store, minor: int, *, read_only: bool) -> None:
    """Call it before the first write. Raises StartupError."""
    # In this order, since another server that starts on the same etcd writes its mark first.
    sign, _ = await store.get(_SIGN_OF_USE)
    mark, _ = await store.get(_KEY)
    written_as = int(mark.value.partition(b".")[2]) if mark else _UNMARKED_MINOR
    if (mark or sign) and written_as > minor:
        raise StartupError(
            f"the store was written as Kubernetes 1.{written_as}, and may hold fields that 1.{minor} would lose: "
            f"choose 1.{written_as} or later, or a new store"
        )
    if written_as != minor and not read_only:
        try:
            await store.put(_KEY, b"1.%d" % minor, expected=mark.revision if mark else 0)
        except ConflictError:
            await mark_version(store, minor, read_only=read_only)
