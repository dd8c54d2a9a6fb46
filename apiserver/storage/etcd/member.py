"""A gRPC channel to one member of an etcd cluster. Only this module imports grpc, and its errors stop here."""

import asyncio
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

# gRPC's core would print each failed handshake. It reads this setting as it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from aetcd.rpc import rpc_pb2, rpc_pb2_grpc

from apiserver.config import EtcdConfig, StartupError
from apiserver.files import read_pem
from apiserver.storage.etcd.failures import CallError, Failure, classify

# etcd's protobuf messages, which come without types.
Message = Any
messages: Any = rpc_pb2

_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.enable_channelz": 0,
    "grpc.service_config_disable_resolution": 1,
    "grpc.use_local_subchannel_pool": 1,
    # The defaults would leave a member alone for up to two minutes after it came back.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.dns_min_time_between_resolutions_ms": 500,
    # Despite its name, this is the time allowed for one attempt to connect.
    "grpc.min_reconnect_backoff_ms": 3000,
    # Finds a dead link under an idle watch. etcd hangs up on a client that pings more often than every 5 s.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 3000,
    "grpc.http2.ping_timeout_ms": 3000,
    "grpc.http2.max_pings_without_data": 0,
}


class Member:
    def __init__(self, url: str, config: EtcdConfig) -> None:
        """Raises StartupError."""
        self.url = url
        address, secure = _address(url, config)
        options = list(_OPTIONS.items())
        if secure:
            self._channel = grpc.aio.secure_channel(address, _credentials(config), options)
        else:
            self._channel = grpc.aio.insecure_channel(address, options)
        stubs = rpc_pb2_grpc.KVStub, rpc_pb2_grpc.LeaseStub, rpc_pb2_grpc.AuthStub, rpc_pb2_grpc.WatchStub
        self._methods = {name: method for stub in stubs for name, method in vars(stub(self._channel)).items()}
        self._streams: set[Any] = set()

    @property
    def connected(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    async def call(self, method: str, request: Message, token: str, seconds: float) -> Message:
        """Raises CallError."""
        try:
            if method == "LeaseKeepAlive":
                return await self._ask_on_stream(method, request, token, seconds)
            return await self._methods[method](request, timeout=seconds, metadata=_metadata(token))
        except grpc.aio.AioRpcError as error:
            raise classify(error.code().name, error.details() or "") from None
        except (asyncio.CancelledError, grpc.aio.UsageError):
            _raise_if_task_is_cancelled()
            raise CallError(Failure.NO_ANSWER, "the connection was closed") from None

    async def _ask_on_stream(self, method: str, request: Message, token: str, seconds: float) -> Message:
        stream = self._methods[method](timeout=seconds, metadata=_metadata(token))
        try:
            await _send(stream, request)
            response = await stream.read()
        finally:
            stream.cancel()
        if response is grpc.aio.EOF:
            raise CallError(Failure.NO_ANSWER, "the stream was closed")
        return response

    async def watch(self, request: Message, token: str) -> AsyncGenerator[Message]:
        """The responses to one watch, on a stream of its own. It ends only by raising CallError."""
        stream = None
        try:
            stream = self._methods["Watch"](metadata=_metadata(token))
            self._streams.add(stream)
            await _send(stream, request)
            while (response := await stream.read()) is not grpc.aio.EOF:
                yield response
        except grpc.aio.AioRpcError as error:
            raise classify(error.code().name, error.details() or "") from None
        except (asyncio.CancelledError, grpc.aio.UsageError):
            _raise_if_task_is_cancelled()
        finally:
            if stream:
                self._streams.discard(stream)
                stream.cancel()
        raise CallError(Failure.NO_ANSWER, "the watch was closed")

    def end_watches(self) -> None:
        for stream in self._streams:
            stream.cancel()

    async def close(self) -> None:
        await self._channel.close()


async def _send(stream: Any, request: Message) -> None:
    """Leaves our half of the stream open, since `etcd grpc-proxy` ends a stream whose client has finished."""
    # If the stream has failed, the read that follows says why.
    with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
        await stream.write(request)


def _raise_if_task_is_cancelled() -> None:
    """grpc raises CancelledError for a cancelled call too."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def _metadata(token: str) -> tuple[tuple[str, str], ...]:
    # With `hasleader`, a member that is cut off from the others refuses calls and ends watches, and does not hang.
    return (("hasleader", "true"), ("token", token)) if token else (("hasleader", "true"),)


def _address(url: str, config: EtcdConfig) -> tuple[str, bool]:
    """The gRPC target, and whether it speaks TLS."""
    has_tls_files = bool(config.ca_file or config.cert_file)
    implied_scheme = "https" if has_tls_files else "http"
    try:
        parts = urlsplit(url if "://" in url else f"{implied_scheme}://{url}")
        host = parts.hostname
        port = parts.port or 2379
        if parts.username is not None:
            raise StartupError("an etcd URL cannot hold a user: use --etcd-user")
        if not host or parts.scheme not in ("http", "https") or parts.path.strip("/") or parts.query:
            raise ValueError
    except ValueError:
        raise StartupError(f"{url!r} is not an etcd URL such as http://127.0.0.1:2379") from None
    if has_tls_files and parts.scheme == "http":
        raise StartupError(f"certificates for etcd were given, but {url} does not use TLS: write https://")
    return f"dns:///[{host}]:{port}" if ":" in host else f"dns:///{host}:{port}", parts.scheme == "https"


def _credentials(config: EtcdConfig) -> grpc.ChannelCredentials:
    files = config.ca_file, config.key_file, config.cert_file
    contents = [read_pem(path) if path else None for path in files]
    # gRPC would take a bad file, and then fail each call without saying why.
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if config.ca_file:
            trial.load_verify_locations(config.ca_file)
    except ssl.SSLError:
        raise StartupError(f"{config.ca_file} holds no PEM certificate") from None
    try:
        if config.cert_file:
            trial.load_cert_chain(config.cert_file, config.key_file, password="")
    except ssl.SSLError:
        raise StartupError(f"{config.cert_file} and {config.key_file} are not a PEM certificate and its key") from None
    return grpc.ssl_channel_credentials(*contents)
