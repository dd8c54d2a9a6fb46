"""With DRAExtendedResource, a claim's devices count against a quota as their class's extended resources too."""

from apiserver.apis.shared import quota_usage
from apiserver.apis.shared.devices import DEVICE_CLASSES, IMPLICIT_RESOURCE, is_for_extended_resources
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.usage import Amounts, add
from apiserver.client.objects import controller_of
from apiserver.client.protocols import Informers
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.quantity import Quantity


def extended_usage(claim: Object, informers: Informers) -> Amounts:
    """Call `sync_for_extended_usage` first."""
    used: Amounts = {}
    for class_name, count in quota_usage.devices_by_class(claim).items():
        explicit = at(informers.informer(DEVICE_CLASSES).get(class_name), "spec", "extendedResourceName")
        used = add(used, dict.fromkeys(filter(None, (IMPLICIT_RESOURCE + class_name, explicit)), count))
    # A pod's extended resources are charged to the pod. So the claim that the scheduler creates for them is not.
    owner = controller_of(claim) if is_for_extended_resources(claim) else {}
    pod = informers.informer("pods").get(owner.get("name", ""), claim["metadata"]["namespace"])
    if pod and pod["metadata"]["uid"] == owner["uid"]:
        for name, asked in usage.of_pod(pod, "requests").items():
            if name in used:
                used[name] = Quantity(used[name].value - min(asked.value, used[name].value))
    return {f"requests.{name}": count for name, count in used.items()}


async def sync_for_extended_usage(informers: Informers) -> None:
    for resource in (DEVICE_CLASSES, "pods"):
        await informers.informer(resource).sync()
