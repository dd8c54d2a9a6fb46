"""The defaults of a pod spec. Constant defaults of single fields are in the schema."""

import re
from collections.abc import Container

from apiserver.apis.shared.claim_spec import default_claim_spec, round_quantities
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import PROBES, STATUS_LISTS, containers, handlers, lasting_containers, projections
from apiserver.meta import Object
from apiserver.meta.features import feature_is_on, minor_version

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
_IMAGE_REFERENCE = rf"""
        (?P<name>
          (?:(?:{_HOST_LABEL}(?:\.{_HOST_LABEL})*+|\[[a-fA-F0-9:]++\])(?::[0-9]++)?/)?
          {_PATH_PART}(?:/{_PATH_PART})*+
        )
        (?::(?P<tag>\w[\w.-]{{0,127}}))?
        (?:@(?P<digest>sha256:[a-f0-9]{{64}}|sha384:[a-f0-9]{{96}}|sha512:[a-f0-9]{{128}}))?"""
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
    round_quantities(spec, "overhead")
    if "resources" in spec:
        round_quantities(spec["resources"], "limits", "requests")


def default_pod(pod: Object, settled: Container[str] = ()) -> None:
    default_metadata(pod["metadata"])
    if "spec" not in settled:
        _default_own_spec(pod["spec"])
    if "status" not in settled and pod["status"]:
        _default_status(pod["status"])


def _default_own_spec(spec: Object) -> None:
    """A pod gets more than a template does, so that a template stays as its author wrote it."""
    default_spec(spec)
    spec.setdefault("enableServiceLinks", True)
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in lasting_containers(spec):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = {**resources["limits"], **resources.get("requests", {})}
        if "hostNetwork" in spec:
            for port in container.get("ports", ()):
                if port["containerPort"]:
                    port.setdefault("hostPort", port["containerPort"])
    if minor_version() == 32 and feature_is_on("InPlacePodVerticalScaling"):
        _default_resize_policies(spec)
    if usage.has_own_resources(spec) and feature_is_on("PodLevelResources"):
        _default_pod_resources(spec)


def _default_resize_policies(spec: Object) -> None:
    """`resizePolicy` was defaulted only while in-place resizing was alpha."""
    for container in spec["containers"] or ():
        stated = {policy["resourceName"] for policy in container.get("resizePolicy", ())}
        for name in usage.CPU_AND_MEMORY:
            if name in container["resources"].get("requests", ()) and name not in stated:
                container.setdefault("resizePolicy", []).append({"resourceName": name, "restartPolicy": "NotRequired"})


def _default_pod_resources(spec: Object) -> None:
    resources = spec["resources"]
    requests = resources.get("requests", {})
    needed = usage.of_containers(spec, "limits") if minor_version() >= 33 else {}
    pages = {name: str(size) for name, size in needed.items() if usage.is_huge_pages(name) and name not in requests}
    if limits := {**pages, **resources.get("limits", {})}:
        resources["limits"] = limits
        asked = usage.of_containers(spec, "requests")
        implied = {name: text for name, text in limits.items() if usage.is_pod_level(name)}
        implied |= {name: str(asked[name]) for name in usage.CPU_AND_MEMORY if name in asked}
        if implied:
            resources["requests"] = implied | requests


def _default_status(status: Object) -> None:
    # Older clients know only podIP, so it wins where the two disagree.
    first = status["podIPs"][0]["ip"] if "podIPs" in status else ""
    if status.get("podIP", first) != first:
        status["podIPs"] = [{"ip": status["podIP"]}]
    elif first:
        status["podIP"] = first
    for state in containers(status, STATUS_LISTS):
        round_quantities(state, "allocatedResources")
        round_quantities(state.get("resources", {}), "limits", "requests")


def _repository(name: str) -> str:
    """An image's name within its registry."""
    first, slash, rest = name.partition("/")
    if not slash:
        return f"library/{name}"
    is_host = first == "localhost" or "." in first or ":" in first or first != first.lower()
    return rest if is_host else name


def _pull_policy(image: str) -> str:
    """An image is pulled each time if its tag is, or is taken to be, `latest`."""
    if ":" in image.rpartition("/")[2] and ":latest" not in image:
        return "IfNotPresent"  # It has another tag or a digest, or it is malformed.
    form = re.fullmatch(_IMAGE_REFERENCE, image, re.VERBOSE | re.ASCII)
    if not form or _is_image_id(image) or len(_repository(form["name"])) > _LONGEST_IMAGE_NAME:
        return "IfNotPresent"
    return "Always" if form["tag"] == "latest" or not (form["tag"] or form["digest"]) else "IfNotPresent"


def _default_container(container: Object) -> None:
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))
    round_quantities(container["resources"], "limits", "requests")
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
    if "image" in volume and feature_is_on("ImageVolume"):
        volume["image"].setdefault("pullPolicy", _pull_policy(volume["image"].get("reference", "")))
    if "azureDisk" in volume:
        volume["azureDisk"].setdefault("readOnly", False)
    if "ephemeral" in volume and (claim := volume["ephemeral"].get("volumeClaimTemplate")):
        default_claim_spec(claim["spec"])
    for source in (volume, *projections(volume)):
        if "downwardAPI" in source:
            for file in source["downwardAPI"].get("items", ()):
                _default_field_reference(file)
        if "serviceAccountToken" in source:
            source["serviceAccountToken"].setdefault("expirationSeconds", _TOKEN_SECONDS)
