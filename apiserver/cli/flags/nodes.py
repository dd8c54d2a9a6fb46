"""The simulated nodes, and what their containers do."""

import argparse
from pathlib import Path
from typing import Any

from apiserver.cli.flags.values import absolute_path
from apiserver.config import StartupError
from apiserver.manifests.documents import read_items
from apiserver.manifests.images import read_images
from apiserver.node.descriptions import node_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("simulated nodes").add_argument
    add(
        "--nodes",
        type=_nodes,
        default=0,
        metavar="N|FILE",
        help="adds simulated nodes: their number, or a YAML or JSON file that lists their labels, taints and capacity",
    )
    add(
        "--scripts",
        type=absolute_path,
        action="append",
        default=[],
        metavar="FILE",
        help="says what simulated containers do; repeatable",
    )
    add(
        "--runtime",
        choices=["simulated", "process"],
        help="with process, a container's command really runs on this machine (default: simulated)",
    )
    add(
        "--images",
        type=absolute_path,
        action="append",
        default=[],
        metavar="FILE",
        help="says which program each image stands for, and implies --runtime process; repeatable",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    images = tuple(image for file in options.images for image in read_images(file, file.parent))
    return {
        **_node_settings(options.nodes),
        "runtime": options.runtime or ("process" if options.images else "simulated"),
        "images": images if options.images else None,
        "script_files": tuple(options.scripts),
    }


def _nodes(text: str) -> int | Path:
    if text.isascii() and text.isdigit():
        return int(text)
    if not absolute_path(text).exists():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, nor a file")
    return absolute_path(text)


def _node_settings(nodes: int | Path) -> dict[str, Any]:
    if isinstance(nodes, int):
        return {"nodes": nodes}
    described = read_items(nodes)
    if not described:
        raise StartupError(f"{nodes}: the file describes no node")
    try:
        return node_settings(described)
    except StartupError as error:
        raise StartupError(f"{nodes}: {error}") from None
