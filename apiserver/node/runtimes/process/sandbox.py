"""What the processes of one pod share: a network, volumes and a folder."""

import asyncio
import os
import socket
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from apiserver.config import ImageConfig
from apiserver.context import Context
from apiserver.machines.usage import Meter
from apiserver.meta import Object
from apiserver.meta.addresses import parse_ip
from apiserver.meta.well_known import SERVICE_ACCOUNT_PATH
from apiserver.node.admission import security_context
from apiserver.node.downward import hostname
from apiserver.node.environment import command_line, whole_environment
from apiserver.node.runtimes.process.filesystem import Mount
from apiserver.node.runtimes.process.launcher import Channel
from apiserver.node.runtimes.process.layers import (
    EMPTY,
    USUAL_PATH,
    copies_request,
    find_setsid,
    image_volume_mounts,
    layers_of,
    sources_of,
)
from apiserver.node.runtimes.process.network.localhost import LOOPBACK, dial_either_loopback
from apiserver.node.runtimes.process.network.pod import PodNetwork
from apiserver.node.runtimes.process.network.resolver import NAME_SERVICE_SWITCH, hosts_file, resolver_file
from apiserver.node.runtimes.process.runtime import CONFINEMENT, ISOLATION, ProcessRuntime
from apiserver.node.runtimes.process.spawner import remove_tree
from apiserver.node.runtimes.process.storage import PodStorage
from apiserver.node.runtimes.process.unsupported import warnings_for
from apiserver.node.runtimes.protocol import Host, connect
from apiserver.node.sources import ConfigError
from apiserver.node.states import State

# No token lasts less than ten minutes.
_TOKEN_RENEWAL_SECONDS = 300
_NOBODY = 65534


class PodSandbox:
    def __init__(self, runtime: ProcessRuntime, host: Host, context: Context) -> None:
        self.runtime = runtime
        self.host = host
        self.clock = context.clock
        self.version = context.release.version
        self._api_address = context.machines.api_address
        self._meters = context.machines.usage.meters
        # By name, the first process of each container that runs, and its user and group.
        self._first_processes: dict[str, Object] = {}
        self._name = f"the processes of the pod {host.pod['metadata']['namespace']}/{host.pod['metadata']['name']}"
        self._folder = runtime.folder / "pods" / host.pod["metadata"]["uid"]
        self._storage = PodStorage(host, self._folder / "volumes", runtime.folder, runtime.volumes)
        self._network: PodNetwork | None = None
        self._making_network: asyncio.Task[OSError | None] | None = None
        self._preparing = asyncio.Lock()
        self._services: list[asyncio.Task[None]] = []
        self._channels: set[Channel] = set()
        # The tasks that may still use the pod's network or folder. The clean-up waits for them.
        self._users: set[asyncio.Future[Any]] = set()
        self._mapped_ports: Mapping[int, int] = {}
        self._is_closed = False

    @property
    def is_isolated(self) -> bool:
        return self._network is not None

    def refresh(self) -> None:
        self._storage.refresh()

    def close(self) -> None:
        self._is_closed = True
        for channel in self._channels:
            channel.kill_all()
        self.runtime.in_background(self._clean_up(), f"cleaning up after {self._name}", ends_soon=True)

    async def prepare(self) -> None:
        """Gives the pod its network, where there can be one. Raises OSError."""
        if await self.runtime.why_no_sandbox() or self._is_closed:
            return
        if self._making_network is None:
            self._making_network = self.use(self._make_network(), ends_soon=True)
        # It is never cancelled, since a thread may be using the half-made namespaces.
        if failure := await asyncio.shield(self._making_network):
            raise failure

    def map_ports(self, ports: Mapping[int, int]) -> None:
        """For the pod's scripted containers: from a port of the pod to one on the machine's loopback."""
        if ports != self._mapped_ports and not self._is_closed:
            self._mapped_ports = dict(ports)
            self.use(self._listen_for_scripts(), ends_soon=True)

    def use(self, work: Coroutine[Any, Any, Any], *, ends_soon: bool = False) -> asyncio.Task[Any]:
        """Runs work in the background that the end of the pod waits for."""
        task = self.runtime.in_background(work, self._name, ends_soon=ends_soon)
        self._users.add(task)
        task.add_done_callback(self._users.discard)
        return task

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """As `use`, for work whose exceptions are its caller's and not the supervisor's."""
        finished = asyncio.get_running_loop().create_future()
        self._users.add(finished)
        try:
            yield
        finally:
            self._users.discard(finished)
            finished.set_result(None)

    def note_start(self, container: Object, pid: int, meter: Meter) -> None:
        self._first_processes[container["name"]] = {"pid": pid, "ids": self._ids_of(container)}
        self._meters[self.host.pod["metadata"]["uid"], container["name"]] = meter

    def note_end(self, container: Object, meter: Meter) -> None:
        key = (self.host.pod["metadata"]["uid"], container["name"])
        if self._meters.get(key) is meter:
            del self._meters[key], self._first_processes[container["name"]]

    def termination_log(self, container: Object) -> Path:
        return Path(self._folder, "containers", container["name"])

    async def request_for(self, container: Object, image: ImageConfig) -> Object:
        """How the spawner is to start a container. Raises ConfigError, ApiError and OSError."""
        for reason, message in warnings_for(self.host.pod, container):
            self.host.warn_once(reason, message)
        if obstacle := await self.runtime.why_no_sandbox():
            return await self._plain_request(container, image, obstacle)
        await self.prepare()
        async with self._preparing:
            return await self._isolated_request(container, image)

    async def launch(self, request: Object, stdio: Sequence[int]) -> Channel:
        """Whoever gets the channel hands it back to `dismiss`. Raises OSError."""
        namespaces = self._network.namespaces if self._network else []
        channel = await self.runtime.launcher.open(request, [*stdio, *namespaces])
        self._channels.add(channel)
        return channel

    def dismiss(self, channel: Channel) -> asyncio.Task[None]:
        """The task ends when the channel's processes have gone."""
        task = self.use(channel.wait_and_close())
        task.add_done_callback(lambda _: self._channels.discard(channel))
        return task

    async def dial_localhost(self, port: int) -> socket.socket:
        """From inside the pod, which without bubblewrap is on the machine's network. Raises OSError."""
        if self._network:
            return await self._network.dial_localhost(port)
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return await dial_either_loopback(lambda to: connect(socket.socket(families[to.version]), (str(to), port)))

    async def dial(self, port: int, host: str = "") -> socket.socket:
        """From the node, to the pod's address or to a probe's `host`. Raises OSError."""
        if self._network is None:
            if host:
                raise OSError(f"without a sandbox only the pod's own ports can be reached, not the host {host}")
            return await self.dial_localhost(port)
        address = parse_ip(LOOPBACK if host == "localhost" else host)
        if host and address is None:
            # A kubelet asks the node's name server, which knows no Service.
            raise OSError(f"lookup {host}: no such host")
        return await self._network.dial(port, address)

    async def _make_network(self) -> OSError | None:
        try:
            self._write_files()
            self._network = await PodNetwork.create(self.runtime.network, self.host)
        except OSError as error:
            # The next caller tries again.
            self._making_network = None
            return error
        if not self._is_closed:
            self._services = [self.use(self._renew_tokens())]
            await self._network.open_host_ports()
        return None

    def _write_files(self) -> None:
        pod = self.host.pod
        (self._folder / "containers").mkdir(parents=True, exist_ok=True)
        for name in ("shm", "layers", EMPTY):
            (self._folder / name).mkdir(exist_ok=True)
        (self._folder / "hosts").write_text(hosts_file(pod))
        (self._folder / "resolv.conf").write_text(resolver_file(pod, self.runtime.network.name_server.address))
        (self._folder / "nsswitch.conf").write_text(NAME_SERVICE_SWITCH)
        (self._folder / "hostname").write_text(f"{hostname(pod)}\n")

    async def _listen_for_scripts(self) -> None:
        try:
            await self.prepare()
        except OSError as error:
            self.host.warn_once("FailedToListen", f"other pods cannot reach the ports that a script maps: {error}")
        if self._network:
            await self._network.map_ports(self._mapped_ports)

    async def _renew_tokens(self) -> None:
        while True:
            await self.clock.sleep(_TOKEN_RENEWAL_SECONDS)
            await self._storage.renew_tokens()

    async def _base_request(self, container: Object, image: ImageConfig, home: str, *, has_network: bool) -> Object:
        variables = await whole_environment(self.host.pod, container, self.host.sources, self._storage.read_file)
        if not has_network:
            # The Service's own address may belong to someone on the machine's network.
            host, port = self._api_address
            api = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": str(port)}
            declared = {variable["name"] for variable in container.get("env", ())}
            variables.update({name: value for name, value in api.items() if name not in declared})
        path = USUAL_PATH if image.root else self.runtime.path
        env = {"PATH": path, "HOME": home, "HOSTNAME": hostname(self.host.pod), **image.env, **variables}
        if not (argv := command_line(container, variables, image)):
            raise ConfigError(
                "failed to generate spec: no command specified: "
                f'give the container a command or args, or "{image.pattern}" an entrypoint in the image map'
            )
        if container.get("tty"):
            env.setdefault("TERM", "xterm")
        return {
            "type": "run",
            "argv": argv,
            "env": env,
            "cwd": str(Path("/", container.get("workingDir") or image.working_dir or self.runtime.working_directory)),
            "tty": container.get("tty", False),
        }

    async def _plain_request(self, container: Object, image: ImageConfig, obstacle: str) -> Object:
        if sources_of(image):
            raise ConfigError(f'cannot show the files of the image "{container["image"]}": {obstacle}')
        mounts = [mount["mountPath"] for mount in container.get("volumeMounts", ())]
        if needed := [path for path in mounts if path != SERVICE_ACCOUNT_PATH]:
            raise ConfigError(f"cannot mount {', '.join(needed)}: {obstacle}")
        self.host.warn_once("NoSandbox", f"commands run as plain processes of this machine: {obstacle}")
        security = security_context(self.host.pod, container)
        user = security.get("runAsUser", _NOBODY if security.get("runAsNonRoot") else 0)
        if user and os.geteuid() == 0:
            # Only root can enter the pod's folder, so it cannot be this user's HOME.
            request = await self._base_request(container, image, "/", has_network=False)
            return {**request, "user": user, "group": security.get("runAsGroup", _NOBODY)}
        home = self._folder / "home"
        home.mkdir(parents=True, exist_ok=True)
        request = await self._base_request(container, image, str(home), has_network=False)
        request["env"].setdefault("TMPDIR", str(home))
        return request

    async def _isolated_request(self, container: Object, image: ImageConfig) -> Object:
        request = await self._base_request(container, image, "/tmp", has_network=True)
        mounts = await self._storage.mounts(container, request["env"])
        hidden, always_hidden = self.runtime.private_files.hidden_now()
        for mount in mounts:
            if mount.is_host_path and always_hidden.covers(mount.source):
                raise ConfigError(f"the hostPath {mount.source} holds keys, data or a socket that no pod may see")
        termination_log = self.termination_log(container)
        termination_log.write_bytes(b"")
        own_files = [
            Mount(self._folder / "hosts", Path("/etc/hosts"), is_read_only=False),
            Mount(self._folder / "resolv.conf", Path("/etc/resolv.conf"), is_read_only=False),
            Mount(self._folder / "hostname", Path("/etc/hostname"), is_read_only=False),
            Mount(self._folder / "nsswitch.conf", Path("/etc/nsswitch.conf"), is_read_only=False),
            Mount(self._folder / "shm", Path("/dev/shm"), is_read_only=False),
            Mount(termination_log, Path(container["terminationMessagePath"]), is_read_only=False),
        ]
        scratch = self._folder / "layers"
        layers = layers_of(image, scratch, always_hidden)
        from_images = image_volume_mounts(
            self.host.pod, container, self.runtime.images, request["env"], scratch, always_hidden
        )
        words = [*request["argv"], *request["env"].values(), request["cwd"]]
        filesystem = self.runtime.filesystem(words, hidden, layers)
        filesystem.mount([*own_files, *mounts, *from_images], always_hidden)
        filesystem.make_folder(Path(request["cwd"]))
        security = security_context(self.host.pod, container)
        options = [self.runtime.bubblewrap, "--chdir", request["cwd"]]
        user, group = self._ids_of(container)
        if target := self._target_of(container):
            request.update(target=target, ids=(user, group))
            options += CONFINEMENT
        else:
            options += [*ISOLATION, "--uid", str(user), "--gid", str(group)]
        options += filesystem.options(
            is_root_read_only=security.get("readOnlyRootFilesystem", False),
            is_superuser=not security.get("runAsUser"),
            is_images_user=security.get("runAsUser") == image.user,
        )
        for name, value in request["env"].items():
            options += ["--setenv", name, value]
        if request["tty"] and (setsid := find_setsid(image)):
            # Only then is it the container's controlling terminal, with job control and Ctrl+C.
            request["argv"] = [setsid, "-c", *request["argv"]]
        return {**request, "bubblewrap": options, **copies_request([*layers, *from_images], scratch)}

    def _ids_of(self, container: Object) -> tuple[int, int]:
        security = security_context(self.host.pod, container)
        return security.get("runAsUser", 0), security.get("runAsGroup", 0)

    def _target_of(self, container: Object) -> Object | None:
        """The first process of the container whose processes an ephemeral one is to see. Raises ConfigError."""
        name = container.get("targetContainerName")
        if name is None or name in self._first_processes:
            return self._first_processes.get(name or "")
        if not any(each.name == name and each.state is State.RUNNING for each in self.host.containers):
            raise ConfigError(f"unable to find target container {name}: it is not running")
        self.host.warn_once("Unsupported", f"the target container {name} is simulated, so it has no process to see")
        return None

    async def _clean_up(self) -> None:
        for task in self._services:
            task.cancel()
        while self._users:
            await asyncio.wait(self._users)
        if self._network:
            await self._network.close()
        await asyncio.to_thread(remove_tree, str(self._folder))
