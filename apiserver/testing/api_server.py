"""The handle that a test holds. Each method passes its work on to the server's thread."""

import builtins
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Literal, Self, overload

from apiserver.auth.identities import account_username
from apiserver.auth.kubeconfig import create_kubeconfig, kubeconfig_for
from apiserver.catalog.release import release_for
from apiserver.config import Config, as_full_cluster, service_mapping_problem
from apiserver.inspection.history import Change, history
from apiserver.inspection.rights import Rights, rights_of
from apiserver.journal import Exchange
from apiserver.machines.scripts import Behavior, parse_script
from apiserver.machines.usage import parse_usage
from apiserver.manifests import ManifestError, loader
from apiserver.manifests.documents import read_paths, read_text, read_value
from apiserver.manifests.images import Images, read_images
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.users import TEST
from apiserver.node.descriptions import Nodes, node_settings
from apiserver.registry.client import LocalClient
from apiserver.testing.cachers import CacherHandle
from apiserver.testing.conditions import Condition, Goal, Target
from apiserver.testing.crashes import ClusterCrashError, Crashes
from apiserver.testing.environment import developers_kubeconfigs, redirected
from apiserver.testing.faults import Faults
from apiserver.testing.forwarding import forwarded
from apiserver.testing.preloaded import running_preloaded
from apiserver.testing.scripts import ScriptFunction, ScriptHandle, Scripts
from apiserver.testing.thread import ServerThread
from apiserver.testing.waiting import BlockingWaits, Waits

PathLike = str | os.PathLike[str]


def _version_text(version: object) -> str:
    if not isinstance(version, str):
        raise TypeError(f'kubernetes_version must be text, as in "1.34", not {version!r}')
    return version


def _switches(argument: str, given: Mapping[str, bool] | None) -> dict[str, bool]:
    """Checks that every value is a bool, since the string "false" would count as true."""
    given = given or {}
    if not isinstance(given, Mapping) or any(type(value) is not bool for value in given.values()):
        raise TypeError(f"{argument} must map each name to True or False, not {given!r}")
    return dict(given)


class ApiServer:
    """A cluster in memory that lasts as long as its `with` block. Meanwhile KUBECONFIG points to it.

    Resources are named as kubectl names them. A request that the server rejects raises ApiError.
    """

    url: str
    kubeconfig: Path
    faults: Faults

    def __init__(
        self,
        *,
        nodes: Nodes = 0,
        load: PathLike | Iterable[PathLike] = (),
        controllers: str | Iterable[str] = "default",
        services: Mapping[str, str] | None = None,
        service_account_admission: bool = False,
        full_cluster: bool = False,
        runtime: Literal["simulated", "process"] | None = None,
        images: Images | None = None,
        kubernetes_version: str = Config.kubernetes_version,
        feature_gates: Mapping[str, bool] | None = None,
        runtime_config: Mapping[str, bool] | None = None,
        latency: float = 0,
    ) -> None:
        names = controllers.split(",") if isinstance(controllers, str) else controllers
        paths = [load] if isinstance(load, (str, os.PathLike)) else load
        self._config = Config(
            **node_settings(nodes),
            load=tuple(Path(path).absolute() for path in paths),
            controllers=tuple(name.strip() for name in names),
            services=dict(services or {}),
            service_account_admission=service_account_admission,
            runtime=runtime or ("simulated" if images is None else "process"),
            images=None if images is None else read_images(images, Path.cwd()),
            kubernetes_version=_version_text(kubernetes_version),
            feature_gates=_switches("feature_gates", feature_gates),
            runtime_config=_switches("runtime_config", runtime_config),
            private_paths=developers_kubeconfigs(),
            latency=latency,
            allow_faults=True,
            log_server_errors=False,
        )
        if full_cluster:
            self._config = as_full_cluster(self._config)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="apiserver-")))
            self._thread = ServerThread(running_preloaded(self._config))
            self._scripts = Scripts(self._thread)
            self._crashes = Crashes(self._thread.server.supervisor)
            self._waits = Waits(self._thread, self._crashes, self._scripts)
            self._blocking_waits = BlockingWaits(self._thread, self._crashes, self._scripts)
            stack.callback(self._crashes.raise_unreported)
            stack.callback(self._scripts.finish)
            stack.callback(self._thread.stop)
            server = self._thread.server
            assert server.credentials
            self.url = server.url
            self.faults = Faults(self._thread)
            self._authority_pem = server.credentials.trust_pem
            token = server.credentials.admin_token
            self.kubeconfig = self._folder / "kubeconfig"
            create_kubeconfig(self.kubeconfig, server.admin_kubeconfig())
            stack.enter_context(redirected(self.kubeconfig, self.url, self._authority_file, token))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        __tracebackhide__ = True
        if any(isinstance(each, ClusterCrashError) for each in exception):
            self._crashes.has_failed_the_test = True
        self._stack.close()

    @property
    def kubernetes_version(self) -> str:
        """The version that it answers as, such as "1.34"."""
        return release_for(self._config).version

    @property
    def requests(self) -> builtins.list[Exchange]:
        """The HTTP requests answered so far, oldest first. This handle's own calls are not among them."""
        return [*self._thread.journal.requests.copy()]

    def cacher(self, resource: str) -> CacherHandle:
        return CacherHandle(self._thread, resource)

    @overload
    def apply(self, manifest: Object) -> Object: ...
    @overload
    def apply(self, manifest: str | os.PathLike[str] | builtins.list[Object]) -> builtins.list[Object]: ...
    def apply(self, manifest: Object | PathLike | builtins.list[Object]) -> Object | builtins.list[Object]:
        """Applies objects with their status: a dict, a list of them, YAML text, or the Path of a file or folder."""
        try:
            if isinstance(manifest, os.PathLike):
                documents = read_paths([Path(manifest)])
            elif isinstance(manifest, str):
                if os.path.exists(manifest):
                    raise ManifestError(f"a string is read as YAML text: to apply the file, pass Path({manifest!r})")
                documents = read_text(manifest, "the text")
            else:
                documents = read_value(manifest)
            stored = self._thread.run(loader.load(self._thread.server.registry, documents))
        except ManifestError as error:
            cause = error.__cause__ if isinstance(error.__cause__, ApiError) else errors.bad_request("")
            raise ApiError(cause.code, cause.reason, str(error), cause.details) from None
        return stored[0] if isinstance(manifest, dict) and "items" not in manifest else stored

    def get(self, resource: str, name: str, namespace: str = "default") -> Object:
        found = self._thread.run(self._client.get(resource, name, namespace))
        if found is None:
            raise errors.not_found(self._client.resource(resource), name)
        return found

    def list(
        self, resource: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        """From all namespaces unless one is given. `labels` and `fields` are selectors."""
        return self._thread.run(self._client.select(resource, namespace or "", labels=labels, fields=fields))

    def patch(self, resource: str, name: str, patch: Object, namespace: str = "default") -> Object:
        """A merge patch. Its `status`, if it has one, goes to /status."""
        has_status = "status" in self._client.resource(resource).subresources
        main = {key: value for key, value in patch.items() if key != "status" or not has_status}
        patched = self._thread.run(self._client.patch(resource, name, namespace, main))
        if main == patch:
            return patched
        return self._thread.run(
            self._client.patch(resource, name, namespace, {"status": patch["status"]}, subresource="status")
        )

    def delete(
        self,
        resource: str,
        name: str,
        namespace: str = "default",
        *,
        grace_seconds: int | None = None,
        propagation: str | None = None,
    ) -> None:
        """Does not wait for finalizers: see `wait_for(..., deleted=True)`."""
        options = DeleteOptions(grace_seconds=grace_seconds, propagation=propagation)
        self._thread.run(self._client.delete(resource, name, namespace, options))

    @overload
    def wait_for(
        self,
        resource: str,
        name: str,
        condition: Condition = None,
        *,
        namespace: str = "default",
        deleted: bool = False,
        timeout: float = 10,
    ) -> Object: ...
    @overload
    def wait_for(
        self,
        resource: str,
        *,
        labels: str,
        condition: Condition = None,
        count: int | None = None,
        namespace: str = "default",
        deleted: bool = False,
        timeout: float = 10,
    ) -> builtins.list[Object]: ...
    def wait_for(
        self,
        resource: str,
        name: str | None = None,
        condition: Condition = None,
        *,
        labels: str | None = None,
        count: int | None = None,
        namespace: str = "default",
        deleted: bool = False,
        timeout: float = 10,
    ) -> Object | builtins.list[Object]:
        """Returns the object once it exists and meets the condition, or {} once it is `deleted`.

        The condition is a function of the object, a dict that it must contain, or the type of one of its
        status conditions: "Ready", "Ready=False". Raises TimeoutError, which says what is wrong in the cluster.

        With `labels` in place of a name, it returns a list: once exactly `count` objects meet the condition or,
        without a count, once there are some and all of them do.
        """
        __tracebackhide__ = True
        goal = Goal(Target(resource, namespace, name, labels), condition, deleted=deleted, count=count)
        return BlockingWaits.finish(self._blocking_waits.wait_for(goal, timeout))

    async def async_wait_for(
        self,
        resource: str,
        name: str | None = None,
        condition: Condition = None,
        *,
        labels: str | None = None,
        count: int | None = None,
        namespace: str = "default",
        deleted: bool = False,
        timeout: float = 10,
    ) -> Any:
        """`wait_for` that lets the test's event loop run meanwhile, and with it the code under test."""
        __tracebackhide__ = True
        goal = Goal(Target(resource, namespace, name, labels), condition, deleted=deleted, count=count)
        return await self._waits.wait_for(goal, timeout)

    def settle(self, *, quiet: float = 0.25, timeout: float = 10) -> None:
        """Returns once the controllers are idle, and no client has written for `quiet` seconds.

        Raises TimeoutError, which names what is still at work, and any object that is written in a loop.
        """
        __tracebackhide__ = True
        BlockingWaits.finish(self._blocking_waits.settle(quiet, timeout))

    async def async_settle(self, *, quiet: float = 0.25, timeout: float = 10) -> None:
        """`settle` that lets the test's event loop run meanwhile."""
        __tracebackhide__ = True
        await self._waits.settle(quiet, timeout)

    def history(self, resource: str, name: str, namespace: str = "default") -> builtins.list[Change]:
        """The last 1,000 changes of the objects of this name, oldest first. A Secret's values are hidden."""
        thread = self._thread
        return thread.run(history(thread.journal, thread.server.registry, resource, name, namespace))

    def rbac_for(
        self, user: str | None = None, *, service_account: str | None = None, namespace: str = "default"
    ) -> Rights:
        """The smallest roles for what a user or a service account has done so far, and the rights it never used."""
        if bool(user) == bool(service_account):
            raise ValueError("give either a user or a service_account")
        username = user or account_username(namespace, service_account or "")
        return self._thread.run(rights_of(self._thread.journal, self._thread.server.context, username))

    def in_cluster(self, service_account: str, namespace: str = "default") -> None:
        """From now on, `load_incluster_config()` in this process connects here as an existing ServiceAccount."""
        from apiserver.testing.in_cluster import as_in_a_pod

        token = self._thread.run(self._thread.server.context.access.issue_account_token(namespace, service_account))
        token_file = Path(tempfile.mkdtemp(dir=self._folder), "token")
        token_file.write_text(token)
        self._stack.enter_context(as_in_a_pod(self.url, token_file, self._authority_file()))

    def kubeconfig_for(
        self,
        user: str | None = None,
        *,
        groups: Iterable[str] = (),
        service_account: str | None = None,
        namespace: str = "default",
    ) -> Path:
        """Returns a kubeconfig for any user, or for a ServiceAccount that exists. It has only what RBAC grants it."""
        access = self._thread.server.context.access
        if user and not service_account:
            token = self._thread.call(lambda: access.issue_token(user, tuple(groups)))
        elif service_account and not user and not groups:
            token = self._thread.run(access.issue_account_token(namespace, service_account))
        else:
            raise ValueError("give either a user, with its groups, or a service_account")
        return self._write_kubeconfig(token, Path(tempfile.mkdtemp(dir=self._folder), "kubeconfig"), namespace)

    def map_service(self, service: str, url: str) -> None:
        """Says where webhooks that name the Service "NAMESPACE/NAME" are reached. Raises ValueError."""
        if problem := service_mapping_problem(service, url):
            raise ValueError(problem)
        self._config.services[service] = url

    def port_forward(self, target: str, port: int | str, namespace: str = "default") -> AbstractContextManager[int]:
        """For a `with` block, a port on 127.0.0.1 that leads to "pods/NAME", "services/NAME" or a workload's pod.

        `port` is a number or a name. Raises ApiError unless the target has a running pod.
        """
        return forwarded(self._thread, target, port, namespace)

    def script(
        self,
        *,
        image: str | None = None,
        name: str | None = None,
        labels: str | None = None,
        namespace: str | None = None,
        container: str | None = None,
        behavior: Behavior | None = None,
        run_seconds: float | None = None,
        exit_code: int | None = None,
        reason: str | None = None,
        message: str | None = None,
        logs: str | None = None,
        start_seconds: float | None = None,
        ready_seconds: float | None = None,
        stop_seconds: float | None = None,
        ports: Mapping[int, int] | None = None,
        on_exec: ScriptFunction | None = None,
        main: ScriptFunction | None = None,
    ) -> ScriptHandle:
        """Says what the containers that match the first five arguments do, now and later. The latest script wins.

        `on_exec` and `main` take a ContainerCall, and return an exit code. What they raise fails the test.
        """
        description = {
            "image": image,
            "name": name,
            "labels": labels,
            "namespace": namespace,
            "container": container,
            "behavior": behavior,
            "runSeconds": run_seconds,
            "exitCode": exit_code,
            "reason": reason,
            "message": message,
            "logs": logs,
            "startSeconds": start_seconds,
            "readySeconds": ready_seconds,
            "stopSeconds": stop_seconds,
            "ports": dict(ports or {}),
        }
        return self._scripts.add(parse_script(description), on_exec, main)

    def set_logs(self, pod: str, text: str, namespace: str = "default", *, container: str | None = None) -> None:
        """Sets what `kubectl logs` prints for a pod, or for one of its containers."""
        self._thread.server.stated_logs.set(namespace, pod, container or "", text)

    def set_usage(
        self,
        *,
        labels: str | None = None,
        name: str | None = None,
        namespace: str | None = None,
        container: str | None = None,
        cpu: str | float | None = None,
        memory: str | int | None = None,
    ) -> None:
        """Sets what matching pods use, present and future, for `kubectl top` and autoscalers.

        `labels` is a selector, and `name`, `namespace` and `container` are globs. Without `container`, a pod's first
        container has the usage. The latest call wins.
        """
        if not self._config.nodes:
            raise ValueError("only pods on simulated nodes have a usage: give the server `nodes`")
        pods = {"labels": labels, "name": name, "namespace": namespace, "container": container}
        rule = parse_usage({**pods, "cpu": cpu, "memory": memory})
        self._let_controllers_finish()
        self._thread.call(lambda: self._thread.server.machines.usage.set(rule))

    def advance_clock(self, seconds: float) -> None:
        """Moves the server's time forward, for timestamps, expiry, watch timeouts and the controllers."""
        self._thread.run(self._thread.server.context.latency.advance_clock(seconds))

    def _let_controllers_finish(self) -> None:
        self._thread.run(self._thread.server.context.supervisor.until_idle())

    @property
    def _client(self) -> LocalClient:
        return LocalClient(self._thread.server.registry, field_manager="apiserver", component=TEST)

    def _authority_file(self) -> Path:
        """Only the generated Python clients need one, so it is written when it is first asked for."""
        path = self._folder / "ca.crt"
        if not path.exists():
            path.write_bytes(self._authority_pem)
        return path

    def _write_kubeconfig(self, token: str, path: Path, namespace: str = "default") -> Path:
        create_kubeconfig(path, kubeconfig_for(self.url, self._authority_pem, {"token": token}, namespace))
        return path


def thread_of(server: ApiServer) -> ServerThread:
    """For the plugin. It is no member of the handle, all of whose members are promised to users."""
    return server._thread
