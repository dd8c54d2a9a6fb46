"""The code that is measured: this checkout, or an earlier commit of it."""

import compileall
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    # None for the checkout as it is.
    commit: str | None
    folder: Path

    def python(self, *arguments):
        """A command that imports apiserver from here, whatever is installed, and that may keep its bytecode."""
        return ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={self.folder}", sys.executable, "-P", *arguments]

    def label(self, name):
        return f"{name} at {self.commit}" if self.commit else name

    def prepare(self):
        """Compiles it, as pip does when it installs."""
        assert compileall.compile_dir(self.folder / "apiserver", quiet=1)
        found = subprocess.check_output(self.python("-c", "import apiserver; print(apiserver.__file__)"), text=True)
        assert Path(found.strip()).is_relative_to(self.folder), f"{found.strip()} was imported, not {self.folder}"
        return self


CHECKOUT = Source(None, Path(__file__).parents[1])


def unpacked(commit, parent):
    """It runs on the checkout's Python and libraries."""
    command = ["git", "-C", CHECKOUT.folder, "archive", "--end-of-options", commit]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        sys.exit(f"cannot unpack the commit {commit!r}: {archive.stderr.decode().strip()}")
    folder = parent / f"source-{commit.replace('/', '-')}"
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    _install_missing_libraries(folder)
    return Source(commit, folder).prepare()


def _install_missing_libraries(folder):
    """Those that the commit needs and the checkout does not. They go into its folder, which is on its path."""
    needed = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    if missing := [each for each in needed if not any(metadata.distributions(name=re.match(r"[\w.-]+", each)[0]))]:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"--target={folder}", f"--constraint={folder}/requirements.lock", *missing], check=True)
