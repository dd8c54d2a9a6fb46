"""The query of a connecting request, as the options object that Kubernetes reads it into."""

from urllib.parse import unquote

from apiserver.client.kubelet import LogOptions
from apiserver.endpoints.connect import proxy
from apiserver.endpoints.messages import Request
from apiserver.meta import Object, errors
from apiserver.meta.problems import forbidden, invalid, quote
from apiserver.meta.times import epoch_seconds
from apiserver.registry.calls import Call
from apiserver.streams import remote_command
from apiserver.streams.port_forward import parse_port

_STREAM_FLAGS = ("stdin", "stdout", "stderr", "tty")


def connect_options(request: Request, call: Call) -> Object:
    """A PodExecOptions, a PodAttachOptions, a PodPortForwardOptions or one of the ProxyOptions, for admission."""
    stated: Object = {}
    if call.subresource in ("exec", "attach"):
        stated = {name: request.flag(name) for name in _STREAM_FLAGS}
        stated["container"] = request.query.get("container")
    elif call.subresource == "portforward":
        stated["ports"] = [parse_port(text) for value in request.values("ports") for text in value.split(",")]
    elif call.subresource == "proxy":
        stated["path"] = unquote(proxy.split_path(request)[1]) or "/"
    options: Object = {"kind": call.kind.kind, "apiVersion": "v1"}
    options |= {name: value for name, value in stated.items() if value}
    if call.subresource == "exec":
        options["command"] = request.values("command") or None
    return options


def command_options(options: Object) -> remote_command.Options:
    flags = {name: bool(options.get(name)) for name in _STREAM_FLAGS}
    # A terminal has one output.
    flags["stderr"] = flags["stderr"] and not flags["tty"]
    if not (flags["stdin"] or flags["stdout"] or flags["stderr"]):
        raise errors.bad_request("you must specify at least 1 of stdin, stdout, stderr")
    return remote_command.Options(**flags)


def log_options(request: Request, pod_name: str, now: float) -> LogOptions:
    tail_lines = request.integer("tailLines")
    limit_bytes = request.integer("limitBytes")
    since_seconds = request.integer("sinceSeconds")
    since = _since_time(request)
    problems = []
    if tail_lines is not None and tail_lines < 0:
        problems.append(invalid("tailLines", tail_lines, "must be greater than or equal to 0"))
    if limit_bytes is not None and limit_bytes < 1:
        problems.append(invalid("limitBytes", limit_bytes, "must be greater than 0"))
    if since_seconds is not None:
        if since is not None:
            problems.append(forbidden("[]", "at most one of `sinceTime` or `sinceSeconds` may be specified"))
        elif since_seconds < 1:
            problems.append(invalid("sinceSeconds", since_seconds, "must be greater than 0"))
        since = now - since_seconds
    if "stream" in request.query:
        problems.append(forbidden("stream", "may not be specified"))
    if problems:
        raise errors.invalid("", "PodLogOptions", pod_name, problems)
    return LogOptions(
        follow=bool(request.flag("follow")),
        previous=bool(request.flag("previous")),
        timestamps=bool(request.flag("timestamps")),
        since=since,
        tail_lines=tail_lines,
        limit_bytes=limit_bytes,
    )


def _since_time(request: Request) -> float | None:
    text = request.query.get("sinceTime", "")
    if text in ("", "null"):
        return None
    try:
        # The fraction is lost on the way to a kubelet, so a client sees the lines of that second again.
        return epoch_seconds(text) // 1
    except ValueError:
        raise errors.bad_request(f"the parameter sinceTime must be an RFC 3339 time, not {quote(text)}") from None
