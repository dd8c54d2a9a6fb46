"""What is wrong in a cluster, for the report of a test that failed. The likeliest causes come first."""

from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing

from apiserver.client.kubelet import Kubelet, LogOptions
from apiserver.client.objects import controller_of
from apiserver.context import Context
from apiserver.inspection.contents import described, objects
from apiserver.inspection.history import lines_for_report
from apiserver.journal import EVENTS, Exchange, Journal, is_for_lease
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.meta.users import TEST
from apiserver.meta.well_known import LEASES
from apiserver.registry.registry import Registry

_MOST_LINES = 15
_MOST_PODS = 5
_LOG_LINES = 5
_LONGEST_LINE = 400
_LAST_REQUESTS = 10


async def causes(context: Context, registry: Registry) -> list[str]:
    """Paragraphs, each under its heading."""
    assert context.journal
    everything = list(objects(registry))
    events = [obj for resource, obj in everything if resource == "events"]
    pods = [obj for resource, obj in everything if resource == "pods"]
    kubelet = context.machines.kubelet
    paragraphs = [
        paragraph("Warning Events", _newest(_warnings(events))),
        paragraph("Pods that are not ready", await _unready_pods(kubelet, pods)),
        paragraph("Deleted, but held by finalizers", _newest(list(_held(everything)))),
        paragraph("Refused requests", _newest(_refusals(context.journal))),
        paragraph("Last log lines of Ready pods", await _ready_pods(kubelet, pods)),
    ]
    return [each for each in paragraphs if each]


def last_activity(journal: Journal) -> list[str]:
    """Paragraphs on what the test and its clients did last."""
    changes = [
        change
        for change in journal.changes
        if change.resource not in (LEASES, EVENTS) and (change.author.agent is not None or change.author.user == TEST)
    ]
    paragraphs = [
        paragraph("Last changes by the test and its clients", lines_for_report(changes, names_objects=True)),
        paragraph("Last requests", [str(each) for each in _telling_requests(journal)[-_LAST_REQUESTS:]]),
    ]
    return [each for each in paragraphs if each]


def _telling_requests(journal: Journal) -> list[Exchange]:
    """Leaves out what clients do when all is well."""
    written = {(change.resource.partition(".")[0], change.name) for change in journal.changes}

    def is_routine(exchange: Exchange) -> bool:
        if is_for_lease(exchange):
            # Leader election polls, and loses races.
            return exchange.status < 400 or exchange.status in (404, 409)
        # As helm and kubectl do, it looked for an object before creating it, or after deleting it.
        is_look = exchange.status == 404 and exchange.verb in ("get", "delete")
        return is_look and (exchange.resource, exchange.name) in written

    return [exchange for exchange in journal.requests if not is_routine(exchange)]


def paragraph(heading: str, lines: list[str]) -> str:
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


async def _unready_pods(kubelet: Kubelet | None, pods: list[Object]) -> list[str]:
    # Where no kubelet runs, no pod is ever ready, and that explains nothing.
    has_kubelet = kubelet is not None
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
                lines += [f"    | {line}" for line in await _last_lines(kubelet, pod, container["name"])]
    if len(unready) > _MOST_PODS:
        lines.append(f"({len(unready) - _MOST_PODS} more)")
    return lines


async def _ready_pods(kubelet: Kubelet | None, pods: list[Object]) -> list[str]:
    """An operator that fails is usually Ready. One pod stands for all that have the same owner."""
    by_owner = {
        controller_of(pod).get("uid", pod["metadata"]["uid"]): pod
        for pod in pods
        if pod["status"].get("phase") == "Running" and not _is_unready(pod)
    }
    logs = []
    for pod in by_owner.values():
        for container in pod["spec"]["containers"]:
            if lines := await _last_lines(kubelet, pod, container["name"]):
                heading = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}, container {container['name']}"
                logs.append([heading, *(f"  | {line}" for line in lines)])
    more = [f"({len(logs) - _MOST_PODS} more)"] if len(logs) > _MOST_PODS else []
    return [*(line for log in logs[:_MOST_PODS] for line in log), *more]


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


async def _last_lines(kubelet: Kubelet | None, pod: Object, container: str) -> list[str]:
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


def _refusals(journal: Journal) -> list[str]:
    counts = Counter(str(each) for each in _telling_requests(journal) if each.status >= 400)
    return [line[: _LONGEST_LINE - 20] + _times(count) for line, count in counts.items()]
