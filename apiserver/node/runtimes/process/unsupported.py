"""The settings of a pod that the process runtime does not honour. Each raises a Warning, so that none is ignored."""

from collections.abc import Iterator

from apiserver.meta import Object
from apiserver.node.admission import security_context
from apiserver.node.volumes import mounts_volume

_WITHOUT_EFFECT = (
    "hostPID",
    "hostIPC",
    "shareProcessNamespace",
    "privileged",
    "runtimeClassName",
    "supplementalGroups",
    "sysctls",
)
# Any user of a pod may listen on any port.
_GRANTED_CAPABILITY = "NET_BIND_SERVICE"


def warnings_for(pod: Object, container: Object) -> Iterator[tuple[str, str]]:
    """The reason and the message of each."""
    security = security_context(pod, container)
    asked = {**pod["spec"], **pod["spec"].get("securityContext", {}), **container, **security}
    for field in filter(asked.get, _WITHOUT_EFFECT):
        yield "Unsupported", f"{field} has no effect under the process runtime"
    if added := [name for name in asked.get("capabilities", {}).get("add", ()) if name != _GRANTED_CAPABILITY]:
        yield "Unsupported", f"the process runtime adds no capability, so the container lacks {', '.join(added)}"
    # Under these a real node could fail a container that runs well here.
    limits = container.get("resources", {}).get("limits", {})
    unenforced = [f"limits.{name}" for name in ("memory", "ephemeral-storage") if name in limits]
    limited = [volume for volume in pod["spec"].get("volumes", ()) if "sizeLimit" in volume.get("emptyDir", ())]
    if any(mounts_volume(container, volume) for volume in limited):
        unenforced.append("emptyDir.sizeLimit")
    if "fsGroup" in asked:
        unenforced.append("fsGroup")
    for name in ("seccompProfile", "appArmorProfile"):
        if asked.get(name, {}).get("type") == "Localhost":
            unenforced.append(name)
    if unenforced:
        yield "NotEnforced", f"the process runtime does not enforce {', '.join(unenforced)}"
