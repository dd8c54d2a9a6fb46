"""Finds an image in the image map. Names are completed as in Docker's `reference.ParseNormalizedNamed`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from apiserver.config import ImageConfig

# What is assumed of an image that no map describes.
UNKNOWN_IMAGE = ImageConfig(pattern="*", user=None)
_HUB = "docker.io"


def find_image(images: Sequence[ImageConfig], name: str) -> ImageConfig | None:
    """The first entry that matches any way to write the name."""
    spellings = _spellings(name)
    return next((image for image in images if any(fnmatchcase(each, image.pattern) for each in spellings)), None)


def advice_for(name: str) -> str:
    """For an image that `find_image` has not found."""
    return (
        f'not found: no entry of the image map matches it. If the name is right, add "{name}": '
        f'{{entrypoint: [PROGRAM]}}, or "{name}": simulated'
    )


def _spellings(name: str) -> set[str]:
    """With and without the default registry, its `library/` and the default tag."""
    tagged, at, digest = name.partition("@")
    first, slash, rest = tagged.partition("/")
    has_registry = slash and ("." in first or ":" in first or first == "localhost")
    registry, path = (first, rest) if has_registry else (_HUB, tagged)
    path, _, tag = path.partition(":")
    repositories = [f"{registry}/{path}"]
    if registry in (_HUB, f"index.{_HUB}"):
        short = path.removeprefix("library/") if path.count("/") == 1 else path
        paths = [short] if "/" in short else [short, f"library/{short}"]
        repositories = [*paths, *(f"{_HUB}/{each}" for each in paths)]
    if digest:
        endings = [f":{tag}{at}{digest}" if tag else f"{at}{digest}"]
    else:
        endings = ["", ":latest"] if tag in ("", "latest") else [f":{tag}"]
    return {name, *(repository + ending for repository in repositories for ending in endings)}
