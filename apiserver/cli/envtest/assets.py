"""`apiserver envtest DIR`: writes a folder for KUBEBUILDER_ASSETS."""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from apiserver.config import Config, StartupError

_HEAD = "#!/bin/sh\n# Written by `apiserver envtest`.\n"
# envtest runs each program with --help before it starts it. The shell answers sooner than Python would.
_SCRIPT = """\
if [ "$1" = --help ]; then
    echo 'A stand-in for envtest. See: apiserver envtest --help'
    exit
fi
if [ ! -x {python} ] || [ ! -e {package} ]; then
    gone='apiserver: it is no longer installed where it was: run `apiserver envtest` again'
    echo "$gone" >&2
    if [ /dev/stderr -ef /dev/null ]; then
        {{ grep -qa '[.-]test' "/proc/$PPID/cmdline" && echo "$gone" >>"/proc/$PPID/fd/2"; }} || echo "$gone" >/dev/tty
    fi
    exit 1
fi
exec {command} "$@"
"""
_DESCRIPTION = """\
Writes a kube-apiserver and an etcd into DIR, links kubectl in if it is on PATH, and prints DIR's full path for
KUBEBUILDER_ASSETS. The server stores in memory and runs no controllers. When it is started, it also takes the flags of
`apiserver serve` from the variable APISERVER_FLAGS, such as "--controllers default" or "--nodes 1".
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.description = _DESCRIPTION
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it is absent")
    parser.add_argument(
        "--kubernetes-version",
        default=Config.kubernetes_version,
        metavar="1.N",
        help="the version to answer as (default: %(default)s)",
    )


def run(options: argparse.Namespace) -> None:
    from apiserver.catalog.release import minor_of

    version = f"1.{minor_of(options.kubernetes_version)}"
    folder = options.folder.expanduser().absolute()
    try:
        write_assets(folder, version)
    except OSError as error:
        raise StartupError(f"cannot write to {folder}: {error.strerror}") from None
    print(folder)


def write_assets(folder: Path, version: str = Config.kubernetes_version) -> None:
    commands = {
        # -P keeps the folder of the Go package under test off Python's path.
        "kube-apiserver": [
            sys.executable,
            "-P",
            "-m",
            "apiserver.cli.envtest.kube_apiserver",
            f"--kubernetes-version={version}",
        ],
        "etcd": [sys.executable, "-I", "-S", str(Path(__file__).with_name("etcd.py"))],
    }
    needed = {"python": shlex.quote(sys.executable), "package": shlex.quote(__file__)}
    for name in commands:
        if not _can_be_replaced(folder / name):
            raise StartupError(f"{folder / name} is another program, so it is kept: choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    # Several `go test` runs may share the folder, so each file appears whole.
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        for name, command in commands.items():
            script = Path(drafts, name)
            script.write_bytes(os.fsencode(_HEAD + _SCRIPT.format(command=shlex.join(command), **needed)))
            script.chmod(0o755)
        kubectl = shutil.which("kubectl")
        if kubectl and not (folder / "kubectl").exists():
            Path(drafts, "kubectl").symlink_to(Path(kubectl).absolute())
        for draft in list(Path(drafts).iterdir()):
            draft.replace(folder / draft.name)


def _can_be_replaced(path: Path) -> bool:
    if not path.exists():
        return True
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD.encode()
