"""The subresources that would lead to a container. None runs here, but a test can give a pod a log."""

from collections.abc import Mapping

from apiserver.apis.shared.pod.spec import containers
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import invalid, quote
from apiserver.registry.subresources import Connecter

LOGS = "apiserver.test/logs"


def _nothing_runs(attributes: Attributes) -> ApiError:
    subject = f"{attributes.resource.kind.lower()} {quote(attributes.name)}"
    return errors.bad_request(
        f"{attributes.subresource} is not available for {subject}: no containers run on this server"
    )


class RefusedStream(Connecter):
    async def open(self, parent: Object, query: Mapping[str, str], attributes: Attributes, context: Context) -> bytes:
        raise _nothing_runs(attributes)


class Log(Connecter):
    async def open(self, parent: Object, query: Mapping[str, str], attributes: Attributes, context: Context) -> bytes:
        tail, limit = _number(attributes, query, "tailLines", 0), _number(attributes, query, "limitBytes", 1)
        container = _container(parent, query.get("container", ""))
        logs = context.pod_logs
        text = logs.get(
            (attributes.namespace, attributes.name, container), logs.get((attributes.namespace, attributes.name, ""))
        )
        if text is None:
            is_simulated = context.config.nodes and "nodeName" in parent["spec"]
            text = parent["metadata"].get("annotations", {}).get(LOGS, "" if is_simulated else None)
        if text is None:
            raise _nothing_runs(attributes)
        lines = text.encode().splitlines(keepends=True)
        return b"".join(lines if tail is None else lines[max(len(lines) - tail, 0) :])[:limit]


def _container(pod: Object, wanted: str) -> str:
    names: list[str] = [container["name"] for container in containers(pod["spec"])]
    if not wanted and len(pod["spec"]["containers"]) == 1:
        wanted = pod["spec"]["containers"][0]["name"]
    if wanted not in names:
        why = f"container {wanted} is not valid" if wanted else "a container name must be specified"
        raise errors.bad_request(f"{why} for pod {pod['metadata']['name']}, choose one of: {', '.join(names)}")
    return wanted


def _number(attributes: Attributes, query: Mapping[str, str], name: str, least: int) -> int | None:
    if name not in query:
        return None
    try:
        number = int(query[name])
    except ValueError:
        raise errors.bad_request(f"{name} must be an integer, not {quote(query[name])}") from None
    if number < least:
        raise errors.invalid("", "PodLogOptions", attributes.name, [invalid(name, number, f"must be at least {least}")])
    return number
