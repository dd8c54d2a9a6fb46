"""What a container gets of its image's `root` and `files`: a copy of its own, so that its writes change neither."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from apiserver.config import ImageConfig
from apiserver.meta import Object
from apiserver.node.images import find_image
from apiserver.node.runtimes.process.filesystem import ROOT, Layer, Mount
from apiserver.node.runtimes.process.private import Hidden
from apiserver.node.runtimes.process.storage import inside
from apiserver.node.sources import ConfigError
from apiserver.node.volumes import image_mounts, sub_path

# A folder beside the scratch folder, which stays empty.
EMPTY = "empty"
# What a container runtime sets for an image that has no PATH.
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def sources_of(image: ImageConfig) -> dict[Path, Path]:
    """By path in the container, the file or folder of this machine that the image has there."""
    sources = {Path(target): source for target, source in image.files.items()}
    return {ROOT: image.root, **sources} if image.root else sources


def _check_source(source: Path, hidden: Hidden) -> None:
    """Raises ConfigError."""
    if hidden.covers(source):
        raise ConfigError(f"the image's {source} holds keys, data or a socket that no pod may see")
    if not source.exists():
        raise ConfigError(f"the image's {source} no longer exists")


def layers_of(image: ImageConfig, scratch: Path, hidden: Hidden) -> list[Layer]:
    """The spawner makes the copies in `scratch`, where only that container sees them. Raises ConfigError."""
    layers = []
    for number, (target, source) in enumerate(sources_of(image).items()):
        _check_source(source, hidden)
        layers.append(Layer(source, _place_of_copy(source, scratch / str(number)), target))
    return layers


def image_volume_mounts(
    pod: Object,
    container: Object,
    images: Sequence[ImageConfig],
    variables: Mapping[str, str],
    scratch: Path,
    hidden: Hidden,
) -> list[Mount]:
    """Raises ConfigError."""
    mounts: list[Mount] = []
    for mount, source in image_mounts(pod, container):
        image = find_image(images, source["reference"])
        if image is None or not sources_of(image):
            raise ConfigError(
                f'cannot mount the image volume "{mount["name"]}": '
                f'give "{source["reference"]}" its `files` or a `root` in an image map'
            )
        for each in sources_of(image).values():
            _check_source(each, hidden)
        for place, part in _parts_under(ROOT / sub_path(mount, variables), image, scratch.with_name(EMPTY)).items():
            copy = _place_of_copy(part, scratch / f"volume-{len(mounts)}")
            mounts.append(Mount(part, Path(mount["mountPath"], place), is_read_only=True, copy=copy))
    return mounts


def _parts_under(shown: Path, image: ImageConfig, empty: Path) -> dict[Path, Path]:
    """By relative path, what the image has at `shown` and below it. Raises ConfigError."""
    parts = {}
    for target, source in sorted(sources_of(image).items()):
        if shown.is_relative_to(target):
            found = inside(source, PurePosixPath(shown.relative_to(target)), may_create=False)
            if found.exists():
                parts[Path()] = found
        elif target.is_relative_to(shown):
            parts[target.relative_to(shown)] = source
    if not parts:
        raise ConfigError(f'the image of "{image.pattern}" has no {shown}')
    return {Path(): empty, **parts}


def _place_of_copy(source: Path, folder: Path) -> Path:
    return folder / source.name if source.is_file() else folder


def copies_request(layers: Sequence[Layer | Mount], scratch: Path) -> Object:
    """The part of a request that has the spawner make the copies."""
    if not layers:
        return {}
    return {"scratch": str(scratch), "copies": [[str(layer.source), str(layer.copy)] for layer in layers]}


def find_setsid(image: ImageConfig) -> str | None:
    """Its path in the container."""
    if image.root is None:
        return shutil.which("setsid")
    return next((f"/{path}" for path in ("usr/bin/setsid", "bin/setsid") if os.path.lexists(image.root / path)), None)
