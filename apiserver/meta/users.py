"""Who a request comes from."""

from typing import NamedTuple

import msgspec

MASTERS = "system:masters"
AUTHENTICATED = "system:authenticated"


class User(msgspec.Struct, frozen=True):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: dict[str, list[str]] = {}


class Author(NamedTuple):
    """Who makes a write and how, as an object's history shows it."""

    # A client's user name. For one of the server's own parts, the name of that part.
    user: str
    # create, update, patch, delete or deletecollection.
    verb: str
    # The product in a client's User-Agent, such as "kubectl". None for the server's own parts.
    agent: str | None = None


# The user of the fixture's own calls, and of loaded manifests, in an object's history.
TEST = "the test"
ADMIN = User("admin", (MASTERS, AUTHENTICATED), uid="admin")
# The server itself, when it writes on its own account.
SYSTEM = User("system:apiserver", (MASTERS, AUTHENTICATED))
