"""A small program that starts processes for the server, and ends them when the server lets go or dies.

It runs on its own, with the standard library alone, since only a process without threads can enter a user namespace.
Its standard input is a socket. Each message on that brings a channel, which is another socket, and more descriptors.
For each it forks a shim, which reads one request from the channel as a line of JSON, and answers in the same way.

    namespaces  Enters the namespaces that it is given, makes the rest, and answers with descriptors of them all.
    sockets     Enters the cluster's namespaces. Each further request brings a network namespace, and is answered with
                a new socket inside it.
    run         Starts a process. Answers with its `pid`, later with its `exit_code`, and closes the channel once
                all that it started has gone. Each further byte is a signal for it. The end of the channel kills it.
                With `copies`, it first makes those in a `scratch` folder whose content only that process can see.
                With a `target`, a container joins the processes of that one.

A request that fails is answered with an `error`. If that is empty, the process' own output says why.
"""

import ctypes
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import termios
import time
import warnings  # noqa: F401  os.execvpe imports it, by which time a container's files may not have it.
from contextlib import suppress
from typing import Any

Request = dict[str, Any]
MOST_DESCRIPTORS = 16
# The user namespace comes first, since it gives the right to enter the others.
_POD_NAMESPACES = {"user": 0x10000000, "net": 0x40000000, "uts": 0x04000000, "ipc": 0x08000000}
_MOUNT_NAMESPACE = 0x00020000
_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_NS_GET_USERNS = 0xB701
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_LONGEST_KILL_SECONDS = 10
_IS_LINUX = sys.platform == "linux"
_libc = ctypes.CDLL(None, use_errno=True)


def main(folder: str) -> None:
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A server in the background of a shell ignores some, and a container's shell could then not trap them.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.umask(0o022)
    while descriptors := socket.recv_fds(control, 1, MOST_DESCRIPTORS)[1]:
        if os.fork() == 0:
            try:
                # Closes the shim's copy of the control socket, so that the server notices the spawner's death.
                os.dup2(os.open(os.devnull, os.O_RDONLY), control.fileno())
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _serve(socket.socket(fileno=descriptors[0]), descriptors[1:])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    with suppress(ChildProcessError):
        # With SIGCHLD ignored, this returns once every shim has gone.
        os.wait()
    remove_tree(folder)


def remove_tree(folder: str) -> None:
    """Also where a container has taken away the right to write."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _serve(channel: socket.socket, descriptors: list[int]) -> None:
    channel.setblocking(True)
    request = json.loads(channel.makefile("rb").readline())
    try:
        if request["type"] == "namespaces":
            _answer(channel, {}, _make_namespaces(request, descriptors))
        elif request["type"] == "sockets":
            _make_sockets(channel, *descriptors)
        else:
            _enter(descriptors[3:])
            _run(request, channel, descriptors[:3])
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        _answer(channel, {"error": str(error)})


def _answer(channel: socket.socket, answer: Request, descriptors: list[int] | None = None) -> None:
    with suppress(OSError):
        socket.send_fds(channel, [json.dumps(answer).encode() + b"\n"], descriptors or [])


def _checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> int:
    result: int = _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    return result


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _enter(namespaces: list[int]) -> None:
    for namespace in namespaces:
        _checked(_libc.setns(namespace, 0))
        os.close(namespace)


def _make_namespaces(request: Request, shared: list[int]) -> list[int]:
    user = os.geteuid()
    group = os.getegid()
    _enter(shared)
    _checked(_libc.unshare(sum(list(_POD_NAMESPACES.values())[len(shared) :])))
    if not shared:
        _map_ids(f"0 {user} 1", f"0 {group} 1")
    socket.sethostname(request["hostname"])
    for name, value in request["sysctls"].items():
        # A kernel may lack IPv6.
        with suppress(FileNotFoundError):
            _write(f"/proc/sys/net/{name}", value)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in _POD_NAMESPACES]


def _map_ids(users: str, groups: str) -> None:
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", users)
    _write("/proc/self/gid_map", groups)


def _make_sockets(channel: socket.socket, user: int, router: int) -> None:
    _enter([user, os.dup(router)])
    _answer(channel, {})
    while True:
        request, networks, _, _ = socket.recv_fds(channel, 4096, 1)
        if not request:
            return
        try:
            _enter(networks)
            with socket.socket(*json.loads(request)["socket"]) as made:
                _answer(channel, {}, [made.fileno()])
        except OSError as error:
            _answer(channel, {"error": str(error)})
        # A namespace lasts as long as a process is in it.
        _checked(_libc.setns(router, 0))


def _run(request: Request, channel: socket.socket, stdio: list[int]) -> None:
    if _IS_LINUX:
        # What the process leaves behind becomes this one's children, even if it has left its session.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if "copies" in request:
        _make_copies(request["scratch"], request["copies"])
    if "bubblewrap" in request:
        child, pid = _start_container(request, stdio)
    else:
        child = _start_process(request, stdio)
        pid = child.pid
    for descriptor in stdio:
        os.close(descriptor)
    _answer(channel, {"pid": pid})
    _watch(channel, child, pid)


def _watch(channel: socket.socket, child: "subprocess.Popen[bytes]", pid: int) -> None:
    """Passes signals on, and reports the exit. Returns once no child is left."""
    child_ended, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while _reap(channel, child):
        if channel in select.select([channel, child_ended], [], [])[0]:
            numbers = b""
            with suppress(ConnectionError):
                numbers = channel.recv(64)
            if not numbers:
                break
            if child.returncode is not None:
                continue
            for number in numbers:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        else:
            child_ended.recv(64)
    if _reap(channel, child) or not _IS_LINUX:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    deadline = time.monotonic() + _LONGEST_KILL_SECONDS
    while _reap(channel, child) and time.monotonic() < deadline:
        for orphan in _children():
            os.kill(orphan, signal.SIGKILL)
        time.sleep(0.001)


def _reap(channel: socket.socket, child: "subprocess.Popen[bytes]") -> bool:
    """Returns whether any child is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if pid == 0:
            return True
        if pid == child.pid:
            code = os.waitstatus_to_exitcode(status)
            child.returncode = code
            _answer(channel, {"exit_code": code if code >= 0 else 128 - code})


def _children() -> list[int]:
    """Empty where /proc does not say. In a container it does not, and there the first process takes the orphans."""
    try:
        with open("/proc/thread-self/children") as file:
            return [int(pid) for pid in file.read().split()]
    except OSError:
        return []


def _start_process(request: Request, stdio: list[int]) -> "subprocess.Popen[bytes]":
    """On the machine, or in the container whose first process is `inside`."""
    user_namespace = None
    if pid := request.get("inside"):
        user_namespace, *others = [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("user", "mnt", "pid")]
        _enter(others)

    def prepare() -> None:
        if request["tty"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if user_namespace is not None:
            _enter([user_namespace])
            _drop_capabilities()
        if _IS_LINUX:
            # The server counts a process as killed when its shim has gone.
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    return subprocess.Popen(
        request["argv"],
        env=request["env"],
        cwd=request["cwd"],
        user=request.get("user"),
        group=request.get("group"),
        extra_groups=[] if "user" in request else None,
        stdin=stdio[0],
        stdout=stdio[1],
        stderr=stdio[2],
        start_new_session=True,
        preexec_fn=prepare,
    )


def _drop_capabilities() -> None:
    """Entering a user namespace gives them all, and a program that runs as its root would keep them."""
    capability = 0
    while _prctl(_PR_CAPBSET_DROP, capability) == 0:
        capability += 1
    _checked(_prctl(_PR_SET_NO_NEW_PRIVS, 1))


def _make_copies(scratch: str, copies: list[list[str]]) -> None:
    """They are in memory, and go with the last process that sees them."""
    _checked(_libc.unshare(_MOUNT_NAMESPACE))
    _checked(_mount("tmpfs", scratch, ""))

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = {name: os.path.join(folder, name) for name in names}
        return [name for name, path in paths.items() if path == scratch or not _can_be_copied(path)]

    for source, copy in copies:
        if os.path.isdir(source):
            if not _overlay(source, copy):
                shutil.copytree(source, copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)
        elif not _overlay(os.path.dirname(source), os.path.dirname(copy)):
            shutil.copy2(source, copy)


def _overlay(source: str, copy: str) -> bool:
    """Copies each file only when it is written. It fails before Linux 5.11, and for a folder with a mount inside."""
    layers = {"lowerdir": source, "upperdir": f"{copy}-writes", "workdir": f"{copy}-work"}
    for folder in (copy, layers["upperdir"], layers["workdir"]):
        os.mkdir(folder)
    # By descriptors, since a comma or a colon in a path would end the option.
    opened = {name: os.open(folder, os.O_PATH) for name, folder in layers.items()}
    options = [f"{name}=/proc/self/fd/{descriptor}" for name, descriptor in opened.items()]
    return _mount("overlay", copy, ",".join([*options, "userxattr"])) == 0


def _mount(kind: str, target: str, options: str) -> int:
    result: int = _libc.mount(kind.encode(), os.fsencode(target), kind.encode(), ctypes.c_ulong(0), options.encode())
    return result


def _can_be_copied(path: str) -> bool:
    return os.path.islink(path) or ((os.path.isdir(path) or os.path.isfile(path)) and os.access(path, os.R_OK))


def _namespaces_to_join(target: Request, ids: list[int]) -> dict[str, int]:
    """By bubblewrap's option. It builds the container in the first user namespace, and runs it in the second."""
    processes = os.open(f"/proc/{target['pid']}/ns/pid", os.O_RDONLY)
    # A /proc of these processes can be mounted only in the user namespace that owns them, which maps only id 0.
    owner = fcntl.ioctl(processes, _NS_GET_USERNS)
    namespaces = {"--pidns": processes, "--userns": owner}
    if any(ids):
        # In the target's own user namespace, the same user may also read its files, through /proc/1/root.
        is_same = ids == target["ids"]
        own = os.open(f"/proc/{target['pid']}/ns/user", os.O_RDONLY) if is_same else _user_namespace_in(owner, *ids)
        namespaces["--userns2"] = own
    return namespaces


def _user_namespace_in(parent: int, user: int, group: int) -> int:
    ours, theirs = socket.socketpair()
    if (pid := os.fork()) == 0:
        try:
            _enter([parent])
            _checked(_libc.unshare(_POD_NAMESPACES["user"]))
            _map_ids(f"{user} 0 1", f"{group} 0 1")
            _answer(theirs, {}, [os.open("/proc/self/ns/user", os.O_RDONLY)])
        finally:
            os._exit(0)
    theirs.close()
    os.waitpid(pid, 0)
    if made := socket.recv_fds(ours, 64, 1)[1]:
        return made[0]
    raise OSError(f"cannot make a user namespace for the user {user}")


def _start_container(request: Request, stdio: list[int]) -> tuple["subprocess.Popen[bytes]", int]:
    """Returns bubblewrap's process and the container's first one, once that has become the command."""
    program, *options = request["bubblewrap"]
    joined = _namespaces_to_join(request["target"], request["ids"]) if "target" in request else {}
    for option, namespace in joined.items():
        options += [option, str(namespace)]
    if any("\0" in option for option in options):
        raise ValueError("the environment or a path has a NUL character")
    # In a file, the environment's secrets stay out of the machine's list of processes.
    arguments = os.memfd_create("arguments")
    os.write(arguments, b"".join(os.fsencode(option) + b"\0" for option in options))
    os.lseek(arguments, 0, os.SEEK_SET)
    status_reader, status_writer = os.pipe()
    child = subprocess.Popen(
        [program, "--args", str(arguments), "--json-status-fd", str(status_writer), "--", *request["argv"]],
        env={},
        stdin=stdio[0],
        stdout=stdio[1],
        stderr=stdio[2],
        pass_fds=(arguments, status_writer, *joined.values()),
        start_new_session=True,
    )
    os.close(status_writer)
    # It stays open, since bubblewrap would die of writing to a closed pipe.
    status = open(status_reader, "rb", closefd=False)  # noqa: SIM115
    pid = json.loads(status.readline() or "{}").get("child-pid")
    try:
        while os.path.samefile(f"/proc/{pid}/exe", program):
            time.sleep(0.001)
    except OSError:
        # It has gone. Bubblewrap reports an exit code only for a command that did start, and else says why not.
        if b"exit-code" not in status.readline():
            child.wait()
            raise ValueError("") from None
    return child, pid


if __name__ == "__main__":
    main(sys.argv[1])
