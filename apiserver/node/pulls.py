"""Gets a container's image from the runtime. It follows `EnsureImageExists` in pkg/kubelet/images/image_manager.go."""

from apiserver.config import ImageConfig
from apiserver.node.admission import is_image_name
from apiserver.node.machine import PodMachine
from apiserver.node.outcomes import take_report
from apiserver.node.reports import Notice, PullFailed, Refused
from apiserver.node.runtimes.protocol import PullError, Sandbox
from apiserver.node.states import Container
from apiserver.node.volumes import image_mounts


def pull(machine: PodMachine, container: Container, sandbox: Sandbox) -> ImageConfig | None:
    """Also gets the images of its volumes. Tells the machine how it went."""
    image = _pull_one(machine, container, sandbox, container.spec["image"], container.spec.get("imagePullPolicy"))
    if image is None:
        return None
    for _, source in image_mounts(machine.pod, container.spec):
        if _pull_one(machine, container, sandbox, source.get("reference", ""), source.get("pullPolicy")) is None:
            return None
    machine.pulled(container)
    return image


def _pull_one(
    machine: PodMachine, container: Container, sandbox: Sandbox, name: str, policy: str | None
) -> ImageConfig | None:
    if not is_image_name(name):
        message = f'Failed to apply default image tag "{name}": couldn\'t parse image name "{name}": '
        _hold(machine, container, "InspectFailed", Refused("InvalidImageName", f"{message}invalid reference format"))
        return None
    try:
        image = sandbox.pull(container, name)
    except PullError as error:
        if error.reason:
            _hold(machine, container, "Failed", Refused(error.reason, f'Failed to pull image "{name}": {error}'))
        elif policy == "Never":
            message = f'Container image "{name}" is not present with pull policy of Never: {error}'
            _hold(machine, container, "ErrImageNeverPull", Refused("ErrImageNeverPull", message))
        else:
            take_report(machine, container, PullFailed(name, str(error)))
        return None
    # A node has every image that can be had at all, so only the policy Always asks a registry.
    if policy == "Always":
        machine.notices.add(Notice("Normal", "Pulling", f'Pulling image "{name}"'), container)
        machine.notices.add(Notice("Normal", "Pulled", f'Successfully pulled image "{name}"'), container)
    else:
        machine.notices.add(
            Notice("Normal", "Pulled", f'Container image "{name}" already present on machine'), container
        )
    return image


def _hold(machine: PodMachine, container: Container, event_reason: str, why: Refused) -> None:
    warnings = [Notice("Warning", event_reason, why.message), Notice("Warning", "Failed", f"Error: {why.reason}")]
    machine.hold(container, why, warnings)
