"""What is wrong in a cluster, for the report of a test that failed. The likeliest causes come first."""

from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing

from apiserver.client.kubelet import LogOptions
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.server import Server
from apiserver.testing.contents import described, objects

_MOST_LINES = 15
_MOST_PODS = 5
_LOG_LINES = 5
_LONGEST_LINE = 400
_LAST_REQUESTS = 10


async def causes(server: Server) -> list[str]:
    """Paragraphs, each under its heading."""
    everything = list(objects(server))
    events = [obj for resource, obj in everything if resource == "events"]
    pods = [obj for resource, obj in everything if resource == "pods"]
    paragraphs = [
        _paragraph("Warning Events", _newest(_warnings(events))),
        _paragraph("Pods that are not ready", await _unready_pods(server, pods)),
        _paragraph("Deleted, but held by finalizers", _newest(list(_held(everything)))),
        _paragraph("Refused requests", _newest(_refusals(server))),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def last_requests(server: Server) -> str:
    return _paragraph("Last requests", [str(each) for each in list(server.observer.journal or ())[-_LAST_REQUESTS:]])


def _paragraph(heading: str, lines: list[str]) -> str:
    if not lines:
        return ""
    return "\n".join([f"{heading}:", *(f"  {printable(line[:_LONGEST_LINE])}" for line in lines)])


def _newest(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [f"({len(lines) - _MOST_LINES} more before these)", *lines[-_MOST_LINES:]]


def _times(count: int) -> str:
    return f" ({count} times)" if count > 1 else ""


def _warnings(events: list[Object]) -> list[str]:
    """One line for each reason and message, since the pods of one workload all fail alike."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for event in sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"])):
        if event.get("type") == "Warning":
            about = event["involvedObject"]
            subject = described(about.get("kind", "object"), about.get("namespace", ""), about.get("name", ""))
            subjects.setdefault((event.get("reason", ""), event.get("message", "")), []).append(subject)
    lines = []
    for (reason, message), named in subjects.items():
        others = len(set(named)) - 1
        more = f" and {others} more" if others else ""
        lines.append(f"{reason} {named[0]}{more}: {message}")
    return lines


async def _unready_pods(server: Server, pods: list[Object]) -> list[str]:
    # Where no kubelet runs, no pod is ever ready, and that explains nothing.
    has_kubelet = server.machines.kubelet is not None
    unready = [pod for pod in pods if _is_unready(pod) and (has_kubelet or pod["status"].get("conditions"))]
    lines = []
    for pod in unready[:_MOST_PODS]:
        metadata = pod["metadata"]
        status = pod["status"]
        lines.append(f"{metadata['namespace']}/{metadata['name']} is {status.get('phase', 'Pending')}{_why(status)}")
        for condition in status.get("conditions", ()):
            if condition["status"] == "False" and condition.get("reason") not in _PLAIN_REASONS:
                lines.append(f"  not {condition['type']}{_why(condition)}")
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            if not container.get("ready"):
                lines.append(f"  container {container['name']} {_state(container)}")
                lines += [f"    | {line}" for line in await _last_lines(server, pod, container["name"])]
    if len(unready) > _MOST_PODS:
        lines.append(f"({len(unready) - _MOST_PODS} more)")
    return lines


# Of conditions that only sum up the containers' states.
_PLAIN_REASONS = (None, "ContainersNotReady", "ContainersNotInitialized", "PodFailed")


def _is_unready(pod: Object) -> bool:
    status = pod["status"]
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))
    return not is_ready and status.get("phase") != "Succeeded"


def _why(source: Object) -> str:
    return "".join(f": {source[name]}" for name in ("reason", "message") if source.get(name))


def _state(container: Object) -> str:
    state = container.get("state", {})
    if "terminated" in state:
        return f"exited with {state['terminated']['exitCode']}{_why(state['terminated'])}"
    text = "is running" if "running" in state else f"is waiting{_why(state.get('waiting', {}))}"
    if last := container.get("lastState", {}).get("terminated"):
        text += f". It last exited with {last['exitCode']}{_why(last)}"
    return text


async def _last_lines(server: Server, pod: Object, container: str) -> list[str]:
    kubelet = server.machines.kubelet
    if not kubelet or not kubelet.has_node(pod["spec"].get("nodeName", "")):
        return []
    for previous in (False, True):
        try:
            chunks = await kubelet.logs(pod, container, LogOptions(previous=previous, tail_lines=_LOG_LINES))
        except ApiError:
            continue  # It has not run yet, or not run before.
        async with aclosing(chunks):
            text = b"".join([chunk async for chunk in chunks]).decode(errors="replace")
        if text:
            return text.splitlines()[-_LOG_LINES:]
    return []


def _held(everything: list[tuple[str, Object]]) -> Iterator[str]:
    for resource, obj in everything:
        metadata = obj["metadata"]
        finalizers = list(metadata.get("finalizers", ()))
        if resource == "namespaces":
            finalizers += obj["spec"].get("finalizers", ())
        if finalizers and "deletionTimestamp" in metadata:
            yield f"{described(resource, metadata.get('namespace', ''), metadata['name'])}: {', '.join(finalizers)}"


def _refusals(server: Server) -> list[str]:
    counts = Counter(str(each) for each in server.observer.journal or () if each.status >= 400)
    return [line[: _LONGEST_LINE - 20] + _times(count) for line, count in counts.items()]
