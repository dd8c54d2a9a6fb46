"""Reads and checks the values that flags have in common."""

import argparse
import re
from pathlib import Path

from apiserver.config import StartupError


def port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return float(text)


def absolute_path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def refuse_stray(options: argparse.Namespace, prefix: str, needed: str) -> None:
    """Raises StartupError for any flag with this prefix, since it has no effect without the `needed` one."""
    for name, value in vars(options).items():
        if name.startswith(prefix) and value:
            raise StartupError(f"--{name.replace('_', '-')} needs {needed}")
