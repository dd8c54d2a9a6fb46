"""What a container gets of its image's `root` and `files`: a copy of its own, so that its writes change neither."""

import os
import shutil
from pathlib import Path

from apiserver.config import ImageConfig
from apiserver.meta import Object
from apiserver.node.runtimes.process.filesystem import ROOT, Layer
from apiserver.node.runtimes.process.private import Hidden
from apiserver.node.sources import ConfigError

# What a container runtime sets for an image that has no PATH.
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def sources_of(image: ImageConfig) -> dict[Path, Path]:
    """By path in the container, the file or folder of this machine that the image has there."""
    sources = {Path(target): source for target, source in image.files.items()}
    return {ROOT: image.root, **sources} if image.root else sources


def check_source(source: Path, hidden: Hidden) -> None:
    """Raises ConfigError."""
    if hidden.covers(source):
        raise ConfigError(f"the image's {source} holds keys, data or a socket that no pod may see")
    if not source.exists():
        raise ConfigError(f"the image's {source} no longer exists")


def layers_of(image: ImageConfig, scratch: Path, hidden: Hidden) -> list[Layer]:
    """The spawner makes the copies in `scratch`, where only that container sees them. Raises ConfigError."""
    layers = []
    for number, (target, source) in enumerate(sources_of(image).items()):
        check_source(source, hidden)
        folder = scratch / str(number)
        layers.append(Layer(source, folder if source.is_dir() else folder / source.name, target))
    return layers


def copies_request(layers: list[Layer], scratch: Path) -> Object:
    """The part of a request that has the spawner make the copies. Raises OSError."""
    if not layers:
        return {}
    scratch.mkdir(exist_ok=True)
    return {"scratch": str(scratch), "copies": [[str(layer.source), str(layer.copy)] for layer in layers]}


def find_setsid(image: ImageConfig) -> str | None:
    """Its path in the container."""
    if image.root is None:
        return shutil.which("setsid")
    return next((f"/{path}" for path in ("usr/bin/setsid", "bin/setsid") if os.path.lexists(image.root / path)), None)
