"""What a container's image says of how it runs."""

from typing import NamedTuple


class Image(NamedTuple):
    # None if it is not known.
    user: int | None = None


UNKNOWN_IMAGE = Image()
