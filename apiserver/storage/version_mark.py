"""Records which versions of Kubernetes have written a store.

The store cannot be opened as an earlier version than the latest of them, since a write would drop the newer fields.
"""

import re

from apiserver.config import StartupError
from apiserver.storage.protocol import ConflictError, Store

_KEY = "apiserver/kubernetes-version"
# The earliest and the latest, as in "1.32-1.36".
_MARK = re.compile(rb"1\.(\d{1,3})-1\.(\d{1,3})")
# Every store that has been used has this key.
_SIGN_OF_USE = "namespaces/default"
# kube-apiserver's values begin so.
_PROTOBUF = b"k8s\0"
# A store that this server has used and not marked was written as this version. So that version need not mark one.
_UNMARKED_MINOR = 34


async def mark_version(store: Store, minor: int, *, read_only: bool) -> int:
    """Call it before the first write. Returns the earliest minor version that has written. Raises StartupError."""
    # In this order, since another server that starts on the same etcd writes its mark first.
    sign, _ = await store.get(_SIGN_OF_USE)
    mark, _ = await store.get(_KEY)
    if mark:
        recorded = _read(mark.value)
        earliest, latest = recorded
    else:
        recorded = (_UNMARKED_MINOR, _UNMARKED_MINOR)
        # kube-apiserver does not record its version, so the user's word is taken for it.
        earliest, latest = recorded if sign and not sign.value.startswith(_PROTOBUF) else (minor, minor)
    if latest > minor:
        raise StartupError(
            f"the store was written as Kubernetes 1.{latest}, and may hold fields that 1.{minor} would lose: "
            f"choose 1.{latest} or later, or a new store"
        )
    if recorded != (earliest, minor) and not read_only:
        try:
            await store.put(_KEY, b"1.%d-1.%d" % (earliest, minor), expected=mark.revision if mark else 0)
        except ConflictError:
            return await mark_version(store, minor, read_only=read_only)
    return earliest


def _read(mark: bytes) -> tuple[int, int]:
    if not (found := _MARK.fullmatch(mark)):
        raise StartupError(f"the store's key {_KEY} must hold a range of versions such as 1.32-1.34, not {mark[:40]!r}")
    return int(found[1]), int(found[2])
