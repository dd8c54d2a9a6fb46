"""What a definition's status should say: which names are accepted, and whether its resource is served."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from apiserver.meta import Object
from apiserver.meta.conditions import is_true, with_condition
from apiserver.meta.problems import quote

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"
APPROVAL = "api-approved.kubernetes.io"
ESTABLISHED = "Established"
TERMINATING = "Terminating"
_MOST_CLASHES_NAMED = 100
# In the order in which they are judged: the reason of a refusal is the last conflict found.
_RESOURCE_NAMES = ("plural", "singular", "shortNames")
_KIND_NAMES = ("kind", "listKind")


def new_condition(type_: str, holds: bool, reason: str, message: str) -> Object:
    return {"type": type_, "status": str(holds), "reason": reason, "message": message}


def status_with(status: Object, wanted: Object, now: float) -> Object:
    return {**status, "conditions": with_condition(status.get("conditions") or [], wanted, now)}


def approval(group: str, annotations: dict[str, str]) -> Object | None:
    """A CRD in one of Kubernetes' own groups needs the annotation api-approved.kubernetes.io."""
    if not f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        return None
    text = annotations.get(APPROVAL, "")
    if text.startswith("unapproved"):
        reason = "Unapproved"
        message = f"not approved: {quote(text)}"
    elif _is_link(text):
        reason = "Approved"
        message = f"approved in {text}"
    else:
        reason = "Invalid" if text else "Missing"
        message = f"protected groups must have approval annotation {quote(APPROVAL)}: a URL, or 'unapproved' and why"
    return new_condition("KubernetesAPIApprovalPolicyConformant", reason == "Approved", f"{reason}Annotation", message)


def _is_link(text: str) -> bool:
    try:
        link = urlsplit(text)
    except ValueError:
        return False
    return bool(link.scheme and link.netloc) and " " not in link.netloc


def _listed(names: Object, *keys: str) -> list[str]:
    listed = []
    for value in filter(None, map(names.get, keys)):
        listed += value if type(value) is list else [value]
    return listed


def exclusive_names(names: Object) -> list[str]:
    """Those of a definition's names that another definition of its group might contest."""
    return _listed(names, *_RESOURCE_NAMES, *_KIND_NAMES)


def judged(status: Object, requested: Object, rivals: Iterable[Object], now: float) -> Object:
    """The status once each requested name is granted, unless one of the `rivals`' accepted names is the same."""
    accepted = dict(status["acceptedNames"])
    rivals = list(rivals)
    verdict = new_condition("NamesAccepted", True, "NoConflicts", "no conflicts found")
    for keys in (_RESOURCE_NAMES, _KIND_NAMES, ("categories",)):
        taken = set() if keys == ("categories",) else {name for rival in rivals for name in _listed(rival, *keys)}
        for key in keys:
            lost = taken.difference(_listed(accepted, key))
            clashes = [name for name in _listed(requested, key) if name in lost]
            if clashes:
                message = ", ".join(f"{quote(name)} is already in use" for name in clashes[:_MOST_CLASHES_NAMED])
                reason = f"{key[0].upper()}{key[1:]}Conflict"
                verdict = new_condition("NamesAccepted", False, reason, f"[{message}]" if clashes[1:] else message)
            elif key in requested:
                accepted[key] = requested[key]
            else:
                accepted.pop(key, None)
    status = status_with({**status, "acceptedNames": accepted}, verdict, now)
    if is_true({"status": status}, ESTABLISHED):
        return status
    if verdict["status"] == "True":
        serving = new_condition(ESTABLISHED, True, "InitialNamesAccepted", "the initial names have been accepted")
    else:
        serving = new_condition(ESTABLISHED, False, "NotAccepted", "not all names are accepted")
    return status_with(status, serving, now)
