"""Prints the messages of the envtest folder's programs where the person who runs the suite will see them.

envtest sends its programs' output to /dev/null, and `go test ./...` drops what a passing package prints. So a refusal
goes to the test program's stderr, beside the failure. Any other line goes to the stderr of `go test` itself.

It imports nothing of the package, since etcd.py loads it too.
"""

import ctypes
import hashlib
import os
import re
import signal
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_RUNNERS = ("go", "ginkgo")
_STDERR = 2
# Linux has the same number for it on every architecture.
_SYS_PIDFD_GETFD = 438


class _Process(NamedTuple):
    pid: int
    parent: int
    # In clock ticks since boot. Together with the pid, it is unique.
    started: str
    command: list[str]


class Output:
    def __init__(self) -> None:
        parent = _process(os.getppid())
        self._test = parent if parent and _is_go_test(parent) else None
        runner = _process(self._test.parent) if self._test else None
        self._runner = runner if runner and Path(runner.command[0]).name in _RUNNERS else None
        leads_nowhere = os.path.samestat(os.fstat(_STDERR), os.stat(os.devnull))
        # Without /proc, a stderr that leads nowhere is the only sign.
        self.is_under_envtest = bool(self._test) or (parent is None and leads_nowhere)
        self.is_discarded = self.is_under_envtest and leads_nowhere

    def tell(self, line: str, *, is_refusal: bool = False) -> bool:
        """Prints a line once in a run, however many servers it starts. Returns False if nobody can see it."""
        if not self.is_discarded:
            print(line, file=sys.stderr, flush=True)
            return True
        # With -v or -json the test program's output is shown, and tools that read it take stderr for errors.
        is_verbose = self._test and any(each.startswith("-test.v") for each in self._test.command)
        listener = self._test if is_refusal or is_verbose else self._runner or self._test
        marker = self._marker(line, self._test if is_refusal else self._runner or self._test)
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return True
        except OSError:
            pass  # To say it twice is better than never.
        data = f"{line}\n".encode(errors="backslashreplace")
        if (listener and _write_to_stderr_of(listener.pid, data)) or _write_to_terminal(data):
            return True
        with suppress(OSError):
            marker.unlink()
        return False

    def _marker(self, line: str, scope: _Process | None) -> Path:
        """A file that exists once the line has been said. `go test` and `apiserver sweep` remove their own folders."""
        built = re.match(r".*/go-build\d+/", self._test.command[0]) if self._test else None
        run = f"{scope.pid}-{scope.started}" if scope else str(os.getppid())
        digest = hashlib.sha256(f"{run} {line}".encode(errors="replace")).hexdigest()[:16]
        sweep = os.path.dirname(os.environ.get("APISERVER_RUN", ""))
        return Path(built[0] if built else sweep or tempfile.gettempdir(), f"apiserver-said-{digest}")


def _process(pid: int) -> _Process | None:
    try:
        # The program's name comes before these fields, in parentheses, and may hold anything.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        command = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
    except OSError:
        return None
    return _Process(pid, int(fields[1]), fields[19], command)


def _is_go_test(process: _Process) -> bool:
    return process.command[0].endswith(".test") or any(
        each.startswith(("-test.", "--test.")) for each in process.command
    )


def _write_to_stderr_of(pid: int, data: bytes) -> bool:
    try:
        _write_and_close(_stderr_of(pid), data)
    except OSError:
        return False
    return True


def _stderr_of(pid: int) -> int:
    """A new descriptor. Raises OSError."""
    path = f"/proc/{pid}/fd/{_STDERR}"
    mode = os.stat(path).st_mode
    if not stat.S_ISSOCK(mode) and (not stat.S_ISREG(mode) or _appends(pid)):
        # Without O_NONBLOCK, opening a pipe whose reader has gone would wait for ever.
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)
    # A socket cannot be opened again. A file can, but the process would then write over our line, from its own offset.
    # So this duplicates the process's own descriptor, which the kernel may refuse.
    process = os.pidfd_open(pid)
    try:
        shared: int = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_GETFD, process, _STDERR, 0)
    finally:
        os.close(process)
    if shared < 0:
        raise OSError(ctypes.get_errno(), "the descriptor is not shared")
    return shared


def _appends(pid: int) -> bool:
    flags = re.search(r"flags:\s*(\d+)", Path(f"/proc/{pid}/fdinfo/{_STDERR}").read_text())
    return bool(flags and int(flags[1], 8) & os.O_APPEND)


def _write_to_terminal(data: bytes) -> bool:
    # envtest gives us a process group in the background, which a terminal may stop for writing to it.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    try:
        _write_and_close(os.open("/dev/tty", os.O_WRONLY | os.O_NOCTTY), data)
    except OSError:
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return True


def _write_and_close(descriptor: int, data: bytes) -> None:
    try:
        os.write(descriptor, data)
    finally:
        os.close(descriptor)
