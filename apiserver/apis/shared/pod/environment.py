"""Checks of environment variables, and of the references by which they and volumes read the pod's own fields."""

import re

from apiserver.apis.shared.pod.spec import located_containers
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, each, even_if_absent, fields, holds, if_has, if_mentions, matches, required
from apiserver.meta.problems import Problems, invalid, missing, not_found, under, unsupported

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_IN_VOLUMES = (*_IDENTITY, "metadata.annotations", "metadata.labels")
_IN_VARIABLES = (
    *_IDENTITY,
    *("spec.nodeName", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_KNOWN_FIELDS = {*_IN_VOLUMES, *_IN_VARIABLES, "spec.restartPolicy", "spec.schedulerName", "status.phase"}
_subscripted = re.compile(r"metadata\.(annotations|labels)\['(.*)'\]", re.DOTALL).fullmatch
_RESOURCES = [f"{side}.{name}" for side in ("limits", "requests") for name in ("cpu", "ephemeral-storage", "memory")]
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
no_backsteps = holds(lambda path: ".." not in path.split("/"), "must not contain '..'")


def _field_reference(readable: tuple[str, ...]) -> Check:
    def check(reference: Object) -> Problems:
        path = "spec.nodeName" if reference["fieldPath"] == "spec.host" else reference["fieldPath"]
        entry = _subscripted(path)
        if not path:
            return [missing("fieldPath")]
        if reference["apiVersion"] != "v1" or not (entry or path in _KNOWN_FIELDS):
            return [invalid("fieldPath", path, f"is not a field of a pod in version {reference['apiVersion']}")]
        if entry:
            return names.qualified_name(entry[2].lower() if entry[1] == "annotations" else entry[2])
        return () if path in readable else [unsupported("fieldPath", path, sorted(readable))]

    return check


def _resource_reference(reference: Object, *, needs_container: bool = False) -> Problems:
    resource = reference["resource"]
    divisor = reference["divisor"]
    is_known = resource in _RESOURCES or resource.startswith(("limits.hugepages-", "requests.hugepages-"))
    if needs_container and "containerName" not in reference:
        yield missing("containerName")
    elif not resource:
        yield missing("resource")
    elif not is_known:
        yield unsupported("resource", resource, _RESOURCES)
    divisors = ("1m", "1") if resource in ("limits.cpu", "requests.cpu") else _BYTE_DIVISORS
    if is_known and divisor not in ("0", *divisors):
        yield invalid("divisor", divisor, f"must be one of {', '.join(divisors)} for {resource}")


_file_field_reference = _field_reference(_IN_VOLUMES)


def downward_file_source(file: Object) -> Problems:
    if "fieldRef" in file:
        yield from under("fieldRef", _file_field_reference(file["fieldRef"]))
        if "resourceFieldRef" in file:
            yield invalid("", file["path"], "may not have both fieldRef and resourceFieldRef")
    elif "resourceFieldRef" in file:
        yield from under("resourceFieldRef", _resource_reference(file["resourceFieldRef"], needs_container=True))
    else:
        yield missing("", "needs one of fieldRef and resourceFieldRef")


@if_has("valueFrom")
def _has_one_value(variable: Object) -> Problems:
    if len(variable["valueFrom"]) != 1 or "value" in variable:
        return [invalid("valueFrom", "", "must name exactly one source, and cannot be combined with `value`")]
    return ()


_variable_name = matches(r"[ -<>-~]+", "must consist of printable ASCII characters other than '='")
_key_reference = fields(name=even_if_absent("", names.dns_subdomain), key=required(names.config_key))
_source = fields(
    fieldRef=_field_reference(_IN_VARIABLES),
    resourceFieldRef=_resource_reference,
    configMapKeyRef=_key_reference,
    secretKeyRef=_key_reference,
    fileKeyRef=fields(key=required(_variable_name), volumeName=required(names.dns_label), path=required(no_backsteps)),
)
variables = each(fields(_has_one_value, name=required(_variable_name), valueFrom=_source))

# Upstream checks these names as if they were prefixes, which may end in a dash.
_whole_object = fields(name=required(lambda name: names.dns_subdomain(re.sub(r".-\Z", "a", name))))
_imports = each(fields(prefix=_variable_name, configMapRef=_whole_object, secretRef=_whole_object))


@if_mentions("fileKeyRef")
def files_are_in_empty_dirs(spec: Object) -> Problems:
    """A variable can be read only from a file that an earlier container wrote."""
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    for path, container in located_containers(spec):
        for index, variable in enumerate(container.get("env", ())):
            if "valueFrom" in variable and "fileKeyRef" in variable["valueFrom"]:
                name = variable["valueFrom"]["fileKeyRef"]["volumeName"]
                field = f"{path}.env[{index}].valueFrom.fileKeyRef.volumeName"
                if name not in volumes:
                    yield not_found(field, name)
                elif "emptyDir" not in volumes[name]:
                    yield invalid(field, name, "referenced volume must be of type emptyDir")


def imported_variables(sources: list[Object]) -> Problems:
    yield from _imports(sources)
    for source in sources:
        if ("configMapRef" in source) == ("secretRef" in source):
            yield invalid("", "", "must name exactly one of configMapRef and secretRef")
