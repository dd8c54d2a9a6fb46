"""Reads an image map, which says what program each image stands for."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from apiserver.config import ImageConfig
from apiserver.manifests import ManifestError
from apiserver.manifests.documents import read_values
from apiserver.meta.problems import quote

ImageMap = tuple[ImageConfig, ...]
# An image map as a dict, as the path of a file, or already parsed.
Images = Mapping[str, Any] | str | os.PathLike[str] | ImageMap

_SIMULATED = "simulated"
_KEYS = ("entrypoint", "cmd", "env", "workingDir", "user", "files", "root")
# `docker inspect` prints null for an empty list. An empty user or root is more likely a value that went missing.
_MAY_BE_NULL = ("entrypoint", "cmd", "env", "files")
_USER = re.compile(r"(\d{1,10})(?::(\d{1,10}))?", re.ASCII)
_LARGEST_ID = 2**31 - 1


def read_images(images: Images, folder: Path) -> ImageMap:
    """A relative path starts from `folder`, or in a file from that file's folder. Raises ManifestError."""
    if isinstance(images, tuple) and all(isinstance(each, ImageConfig) for each in images):
        return images
    if not isinstance(images, (str, os.PathLike)):
        return _entries(images, "images", folder)
    file = folder / Path(images).expanduser()
    documents = read_values(file)
    if not documents:
        raise ManifestError(f"{file}: the file names no image")
    return tuple(entry for document in documents for entry in _entries(document, str(file), file.parent))


def _entries(images: object, source: str, folder: Path) -> ImageMap:
    if not isinstance(images, Mapping):
        raise ManifestError(f'{source}: an image map has an image\'s name for each key, as in "busybox*": {{}}')
    entries = []
    for pattern, description in images.items():
        try:
            entries.append(_entry(pattern, description, folder))
        except ValueError as error:
            raise ManifestError(f"{source}: {quote(str(pattern))}: {error}") from None
    return tuple(entries)


def _entry(pattern: object, description: object, folder: Path) -> ImageConfig:
    if not isinstance(pattern, str) or not re.fullmatch(r"[!-~]+", pattern):
        raise ValueError("the key must be an image's name or a glob, which has only ASCII and no spaces")
    if description == _SIMULATED:
        return ImageConfig(pattern=pattern, is_simulated=True)
    if not isinstance(description, Mapping):
        raise ValueError(f"the value must be {_SIMULATED}, {{}}, or a map with any of {', '.join(_KEYS)}")
    for key in description:
        if key not in _KEYS:
            raise ValueError(f"the key {quote(str(key))} is unknown: the known ones are {', '.join(_KEYS)}")
    given = {key: value for key, value in description.items() if value is not None or key not in _MAY_BE_NULL}
    user, group = _user_and_group(given.get("user", 0))
    return ImageConfig(
        pattern=pattern,
        entrypoint=_words(given.get("entrypoint", ()), "entrypoint"),
        cmd=_words(given.get("cmd", ()), "cmd"),
        env={_variable_name(name): _text(value, f"env: {name}") for name, value in _pairs(given, "env")},
        working_dir=_container_path(given.get("workingDir", "/"), "workingDir"),
        user=user,
        group=group,
        files={
            _file_target(path): _existing(source, f"files: {path}", folder) for path, source in _pairs(given, "files")
        },
        root=_root(given["root"], folder) if "root" in given else None,
    )


def _text(value: object, key: str) -> str:
    """A number is refused, since YAML has already turned 1.10 into 1.1 and 010 into 8."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise ValueError(f"{key} must be a string; put it in quotes")
    if "\0" in value:
        raise ValueError(f"{key} has a NUL character")
    return value


def _words(value: object, key: str) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)):
        raise ValueError(f"{key} must be a list of words, as in [python, -m, shop]")
    return tuple(_text(word, f"{key}: word {number}") for number, word in enumerate(value, 1))


def _pairs(description: Mapping[str, Any], key: str) -> Iterable[tuple[object, object]]:
    pairs = description.get(key, {})
    if not isinstance(pairs, Mapping):
        example = "{MODE: test}" if key == "env" else "{/app: ./src}"
        raise ValueError(f"{key} must be a map, as in {example}")
    return pairs.items()


def _variable_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch("[^=\0]+", name):
        raise ValueError(f"env: {quote(str(name))} cannot be the name of a variable")
    return name


def _user_and_group(value: object) -> tuple[int, int]:
    found = _USER.fullmatch(str(value))
    if not found or max(int(found[1]), int(found[2] or 0)) > _LARGEST_ID:
        raise ValueError(f'user must be a number or "UID:GID", not {quote(str(value))}')
    return int(found[1]), int(found[2] or 0)


def _container_path(value: object, key: str) -> str:
    path = PurePosixPath(_text(value, key))
    if not path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{key} must be an absolute path in the container, not {quote(str(value))}")
    return str(path)


def _file_target(value: object) -> str:
    path = _container_path(value, "files: each key")
    if not path.strip("/"):
        raise ValueError("files cannot replace /: give that folder as root")
    return path


def _existing(value: object, key: str, folder: Path) -> Path:
    text = _text(value, key)
    if not text:
        raise ValueError(f"{key} is empty")
    path = folder / os.path.expanduser(text)
    if not (os.path.isdir(path) or os.path.isfile(path)):
        raise ValueError(f"{key}: there is no file or folder {quote(os.path.abspath(path))}")
    return path.resolve()


def _root(value: object, folder: Path) -> Path:
    root = _existing(value, "root", folder)
    if not root.is_dir():
        raise ValueError(f"root: {quote(str(root))} is not a folder; unpack the image, as with `tar -xf`")
    return root
