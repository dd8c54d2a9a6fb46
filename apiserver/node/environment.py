"""A container's environment variables, and its command with $(NAME) expanded."""

import re
from collections.abc import Callable, Iterable, Mapping

from apiserver.config import ImageConfig
from apiserver.meta import Object
from apiserver.node.downward import field_value, resource_value
from apiserver.node.env_files import value_in
from apiserver.node.images import UNKNOWN_IMAGE
from apiserver.node.sources import CONFIGMAPS, SECRETS, ConfigError, EnvironmentFileError, Sources

# From the name of a volume and a path in it, the text of that file.
ReadFile = Callable[[str, str], str]

_REFERENCE = re.compile(r"\$\$|\$\(([^()]*)\)")
# Linux starts no program with this much. Without a limit, variables that double each other would fill the memory.
_MOST_CHARACTERS = 4 << 20
_TOO_LARGE = f"the environment or the command is longer than {_MOST_CHARACTERS} characters"


def check_environment(pod: Object, container: Object, sources: Sources) -> None:
    """Raises ConfigError if an object, a key, a container or a variable that it needs is missing."""
    for source in container.get("envFrom", ()):
        _all_keys(source, pod, sources)
    for variable in container.get("env", ()):
        source = variable.get("valueFrom", {})
        if "configMapKeyRef" in source or "secretKeyRef" in source:
            _one_key(source, pod, sources)
        elif "resourceFieldRef" in source:
            resource_value(pod, source["resourceFieldRef"], sources, container["name"])
    _check_sub_paths(pod, container, sources)


def _check_sub_paths(pod: Object, container: Object, sources: Sources) -> None:
    expressions = (mount.get("subPathExpr", "") for mount in container.get("volumeMounts", ()))
    missing = {name for expression in expressions for name in _REFERENCE.findall(expression) if name}
    if not missing:
        return
    missing -= {variable["name"] for variable in container.get("env", ()) if variable.keys() - {"name"}}
    for source in container.get("envFrom", ()):
        missing.difference_update(source.get("prefix", "") + key for key in _all_keys(source, pod, sources))
    if missing:
        raise ConfigError(f"missing value for {', '.join(sorted(missing))}")


async def whole_environment(
    pod: Object, container: Object, sources: Sources, read_file: ReadFile | None = None
) -> dict[str, str]:
    """What `envFrom` and `env` say, on top of the variables of Services. Raises ConfigError and ApiError.

    HOSTNAME is not among them: the runtime sets it, so `$(HOSTNAME)` stays as it is.
    Without `read_file`, a variable with a `fileKeyRef` is left out.
    """
    variables = _service_variables(await sources.services(pod))
    room = _MOST_CHARACTERS
    for source in container.get("envFrom", ()):
        for key, value in _all_keys(source, pod, sources).items():
            variables[source.get("prefix", "") + key] = value.decode(errors="replace")
            room = _room_left(room, len(key) + len(value))
    for variable in container.get("env", ()):
        if reference := variable.get("valueFrom", {}).get("fileKeyRef"):
            text = _value_from_file(reference, read_file, sources) if read_file else None
        elif "valueFrom" in variable:
            text = _value_from(variable["valueFrom"], pod, container, sources)
        else:
            text = expand(variable.get("value", ""), variables)
        if text is not None:
            variables[variable["name"]] = text
            room = _room_left(room, len(text))
    return variables


def command_line(container: Object, variables: Mapping[str, str], image: ImageConfig = UNKNOWN_IMAGE) -> list[str]:
    """`command` replaces the image's entrypoint and cmd, and `args` only its cmd. Raises ConfigError."""
    if "command" not in container and "args" not in container:
        return [*image.entrypoint, *image.cmd]
    words = [] if "command" in container else [*image.entrypoint]
    room = _MOST_CHARACTERS
    for word in (*container.get("command", ()), *container.get("args", ())):
        words.append(expand(word, variables))
        room = _room_left(room, len(words[-1]))
    return words


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$$` is one dollar, and a reference to an unknown variable stays as it is. Raises ConfigError."""
    room = _MOST_CHARACTERS

    def replacement(match: re.Match[str]) -> str:
        nonlocal room
        value = "$" if match[1] is None else variables.get(match[1], match[0])
        room = _room_left(room, len(value))
        return value

    return _REFERENCE.sub(replacement, text)


def _room_left(room: int, size: int) -> int:
    if size > room:
        raise ConfigError(_TOO_LARGE)
    return room - size


def _either(holder: Object, configmap_field: str, secret_field: str) -> tuple[str, Object]:
    if configmap_field in holder:
        return CONFIGMAPS, holder[configmap_field]
    return SECRETS, holder[secret_field]


def _value_from(source: Object, pod: Object, container: Object, sources: Sources) -> str | None:
    if "fieldRef" in source:
        return field_value(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return resource_value(pod, source["resourceFieldRef"], sources, container["name"])
    data, key = _one_key(source, pod, sources)
    return data[key].decode(errors="replace") if key in data else None


def _value_from_file(reference: Object, read_file: ReadFile, sources: Sources) -> str | None:
    where = f'"{reference["path"]}" of the volume "{reference["volumeName"]}"'
    try:
        value = value_in(read_file(reference["volumeName"], reference["path"]), reference["key"], sources.minor_version)
    except (OSError, ValueError, ConfigError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise EnvironmentFileError(f"couldn't parse env file {where}: {why}") from None
    # A kubelet does not tell an empty value from a missing key.
    if not value and not reference.get("optional"):
        raise EnvironmentFileError(f'environment variable key "{reference["key"]}" not found in file {where}')
    return value or None


def _all_keys(source: Object, pod: Object, sources: Sources) -> Mapping[str, bytes]:
    resource, reference = _either(source, "configMapRef", "secretRef")
    return sources.data(resource, reference, pod)


def _one_key(source: Object, pod: Object, sources: Sources) -> tuple[Mapping[str, bytes], str]:
    """Returns the ConfigMap's or Secret's data, and the key. The data may lack the key only if it is optional."""
    resource, reference = _either(source, "configMapKeyRef", "secretKeyRef")
    data = sources.data(resource, reference, pod)
    if reference["key"] not in data and not reference.get("optional"):
        kind = "ConfigMap" if resource == CONFIGMAPS else "Secret"
        where = f"{kind} {pod['metadata']['namespace']}/{reference['name']}"
        raise ConfigError(f"couldn't find key {reference['key']} in {where}")
    return data, reference["key"]


def _service_variables(services: Iterable[Object]) -> dict[str, str]:
    variables = {}
    for service in services:
        address = service["spec"].get("clusterIP", "None")
        ports = service["spec"].get("ports")
        if address == "None" or not ports:
            continue
        prefix = _variable_name(service["metadata"]["name"])
        host = f"[{address}]" if ":" in address else address
        variables[f"{prefix}_SERVICE_HOST"] = address
        variables[f"{prefix}_SERVICE_PORT"] = str(ports[0]["port"])
        for port in ports:
            number = str(port["port"])
            protocol = port["protocol"].lower()
            if "name" in port:
                variables[f"{prefix}_SERVICE_PORT_{_variable_name(port['name'])}"] = number
            # These are in the style of Docker's links.
            link = f"{prefix}_PORT_{number}_{port['protocol']}"
            variables[link] = f"{protocol}://{host}:{number}"
            variables.setdefault(f"{prefix}_PORT", variables[link])
            variables[f"{link}_PROTO"] = protocol
            variables[f"{link}_PORT"] = number
            variables[f"{link}_ADDR"] = address
    return variables


def _variable_name(name: str) -> str:
    return name.upper().replace("-", "_")
