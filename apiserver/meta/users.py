"""Who a request comes from."""

import msgspec

MASTERS = "system:masters"
AUTHENTICATED = "system:authenticated"


class User(msgspec.Struct, frozen=True):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: dict[str, list[str]] = {}


ADMIN = User("admin", (MASTERS, AUTHENTICATED), uid="admin")
# The server itself, when it writes on its own account.
SYSTEM = User("system:apiserver", (MASTERS, AUTHENTICATED))
