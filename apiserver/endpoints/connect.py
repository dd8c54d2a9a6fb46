"""The subresources that lead to a container, a node or a Service: log, exec, attach, portforward and proxy."""

from apiserver.endpoints.messages import Request, Response
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.registry import admission, queries
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Connecter

_STREAM_FLAGS = ("stdin", "stdout", "stderr", "tty")
_LARGEST_PORT = 65535


async def connect(request: Request, call: Call, connecter: Connecter) -> Response:
    # Upstream serves a log as a plain GET, which admission never sees.
    if call.subresource != "log":
        await admit(call, connect_options(request, call))
    record, _ = await queries.get(call)
    if record is None:
        raise errors.not_found(call.resource, call.name)
    attributes = admission.attributes_of(call, "CONNECT")
    text = await connecter.open(record.decode(), request.query, attributes, call.collection.context)
    return Response(200, text, "text/plain")


async def admit(call: Call, options: Object) -> Object:
    """Passes a CONNECT through admission, and returns the options as mutating webhooks have left them."""
    attributes = admission.attributes_of(call, "CONNECT", options)
    await admission.admit(call, attributes)
    return attributes.new or options


def connect_options(request: Request, call: Call) -> Object:
    """The query as a PodExecOptions, a PodAttachOptions, a PodPortForwardOptions or one of the ProxyOptions."""
    stated: Object = {}
    if call.subresource in ("exec", "attach"):
        stated = {name: request.flag(name) for name in _STREAM_FLAGS}
        stated["container"] = request.query.get("container")
    elif call.subresource == "portforward":
        stated["ports"] = [_port(text) for value in request.values("ports") for text in value.split(",")]
    elif call.subresource == "proxy":
        stated["path"] = _proxied_path(request, call)
    options: Object = {"kind": call.kind.kind, "apiVersion": "v1"}
    options |= {name: value for name, value in stated.items() if value}
    if call.subresource == "exec":
        options["command"] = request.values("command") or None
    return options


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and int(text) <= _LARGEST_PORT):
        raise errors.bad_request(f"{quote(text)} cannot be parsed as a port")
    return int(text)


def _proxied_path(request: Request, call: Call) -> str:
    """What follows /proxy, or "/"."""
    own_segments = 7 if call.namespace else 5  # api/v1/[namespaces/NAMESPACE/]RESOURCE/NAME/proxy
    return "/" + "/".join(request.path.lstrip("/").split("/")[own_segments:])
