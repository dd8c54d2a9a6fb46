"""Runs a command as a user other than root, also where the tests themselves run as root."""

import os
import stat
from pathlib import Path

from tests.support.programs import program

NOBODY = 65534


def without_root(command, needs):
    """`needs` are folders that it must reach. Root's home, in which they may be, is replaced by one with only them."""
    if os.geteuid() != 0:
        return command
    folders = sorted({Path(each).resolve() for each in needs})
    options = []
    for closed in sorted({_outermost_closed_parent(folder) for folder in folders} - {None}):
        options += ["--tmpfs", closed]
        for folder in (each for each in folders if closed in each.parents):
            for parent in reversed(folder.parents):
                options += ["--dir", parent] if closed in parent.parents else []
            options += ["--bind", folder, folder]
    user = [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
    return [program("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", *options, *user, *command]


def _outermost_closed_parent(folder):
    return next((each for each in reversed(folder.parents) if not each.stat().st_mode & stat.S_IXOTH), None)
