"""What a pod spec is given where it says nothing. Constant defaults of single fields are in the schema."""

import re

from apiserver.kinds.pod.spec import PROBES, containers, handlers, projections
from apiserver.meta import Object
from apiserver.meta.quantity import round_to_milli

_SPEC = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_FILE_MODE = 0o644
_TOKEN_SECONDS = 3600
_RETIRED_ANNOTATIONS = [
    f"pod.{stage}.kubernetes.io/{name}"
    for stage in ("alpha", "beta")
    for name in ("init-containers", "init-container-statuses")
]

_HOST_LABEL = r"[a-zA-Z0-9]++(?:-++[a-zA-Z0-9]++)*+"
_PATH_PART = r"[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+"
_IMAGE_REFERENCE = re.compile(
    rf"""(?P<name>
          (?:(?:{_HOST_LABEL}(?:\.{_HOST_LABEL})*+|\[[a-fA-F0-9:]++\])(?::[0-9]++)?/)?
          {_PATH_PART}(?:/{_PATH_PART})*+
        )
        (?::(?P<tag>\w[\w.-]{{0,127}}))?
        (?:@(?P<digest>sha256:[a-f0-9]{{64}}|sha384:[a-f0-9]{{96}}|sha512:[a-f0-9]{{128}}))?""",
    re.VERBOSE | re.ASCII,
)
_is_image_id = re.compile(r"[a-f0-9]{64}").fullmatch
_LONGEST_IMAGE_NAME = 255


def default_metadata(metadata: Object) -> None:
    if annotations := metadata.get("annotations"):
        for key in _RETIRED_ANNOTATIONS:
            annotations.pop(key, None)
        if not annotations:
            del metadata["annotations"]


def default_spec(spec: Object) -> None:
    for name, value in _SPEC.items():
        spec.setdefault(name, value)
    spec.setdefault("securityContext", {})
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in containers(spec):
        _default_container(container)
    for volume in spec.get("volumes", ()):
        _default_volume(volume)
    round_resources(spec, "overhead")
    round_resources(spec.get("resources"), "limits", "requests")


def round_resources(holder: Object | None, *lists: str) -> None:
    if holder:
        for name in lists:
            if name in holder:
                holder[name] = {resource: round_to_milli(text) for resource, text in holder[name].items()}


def _pull_policy(image: str) -> str:
    """An image is pulled each time if its tag is, or is taken to be, `latest`."""
    form = _IMAGE_REFERENCE.fullmatch(image)
    if not form or _is_image_id(image) or len(form["name"]) > _LONGEST_IMAGE_NAME:
        return "IfNotPresent"
    return "Always" if form["tag"] == "latest" or not (form["tag"] or form["digest"]) else "IfNotPresent"


def _default_container(container: Object) -> None:
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))
    round_resources(container["resources"], "limits", "requests")
    for variable in container.get("env", ()):
        if "valueFrom" in variable:
            _default_field_reference(variable["valueFrom"])
    for name in PROBES:
        if name in container:
            container[name] = {**_PROBE, **container[name]}
    for handler in handlers(container):
        if "httpGet" in handler:
            handler["httpGet"].setdefault("path", "/")
            handler["httpGet"].setdefault("scheme", "HTTP")
        if "grpc" in handler and handler["grpc"]["service"] is None:
            handler["grpc"]["service"] = ""


def _default_field_reference(source: Object) -> None:
    if "fieldRef" in source:
        source["fieldRef"].setdefault("apiVersion", "v1")


def _default_volume(volume: Object) -> None:
    if len(volume) == 1:
        volume["emptyDir"] = {}
    for name in ("secret", "configMap", "downwardAPI", "projected"):
        if name in volume:
            volume[name].setdefault("defaultMode", _FILE_MODE)
    if "hostPath" in volume:
        volume["hostPath"].setdefault("type", "")
    if "azureDisk" in volume:
        volume["azureDisk"].setdefault("readOnly", False)
    for source in (volume, *projections(volume)):
        for file in source.get("downwardAPI", {}).get("items", ()):
            _default_field_reference(file)
        if "serviceAccountToken" in source:
            source["serviceAccountToken"].setdefault("expirationSeconds", _TOKEN_SECONDS)
