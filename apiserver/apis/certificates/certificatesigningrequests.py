"""CertificateSigningRequests. An approver writes through /approval, and a signer through /status."""

from apiserver.apis.shared import pem, signers
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at_least, each, even_if_absent, fields, one_of, required, unique
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, missing, unsupported
from apiserver.meta.times import human_duration, timestamp
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Subresource, carry_over
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

_USAGES = (
    *("signing", "digital signature", "content commitment", "key encipherment", "key agreement", "data encipherment"),
    *("cert sign", "crl sign", "encipher only", "decipher only", "any", "server auth", "client auth", "code signing"),
    *("email protection", "s/mime", "ipsec end system", "ipsec tunnel", "ipsec user", "timestamping", "ocsp signing"),
    *("microsoft sgc", "netscape sgc"),
)
_DECISIONS = ("Approved", "Denied")
# Once added, these stay, and are always true.
_FINAL = (*_DECISIONS, "Failed")


def _signer_name(name: str) -> Problems:
    if name == "kubernetes.io/legacy-unknown":
        return [invalid("", name, "the legacy signer may not be asked for")]
    return signers.signer_name(name)


_REQUEST = fields(
    spec=fields(
        request=even_if_absent("", pem.signed_request),
        signerName=required(_signer_name),
        expirationSeconds=at_least(600),
        usages=required(each(one_of(*_USAGES)), unique()),
    )
)


def _conditions(obj: Object, kind: str = "") -> list[Object]:
    return [condition for condition in obj["status"].get("conditions", ()) if kind in ("", condition["type"])]


def _check_conditions(obj: Object, old: Object) -> Problems:
    seen: set[str] = set()
    for index, condition in enumerate(_conditions(obj)):
        path = f"status.conditions[{index}]"
        kind = condition["type"]
        status = condition["status"]
        allowed = ("True",) if kind in _FINAL else ("False", "True", "Unknown")
        if not kind:
            yield missing(f"{path}.type")
        if status not in allowed:
            yield unsupported(f"{path}.status", status, allowed) if status else missing(f"{path}.status")
        if kind in seen:
            yield duplicate(f"{path}.type", kind)
        seen.add(kind)
        if kind in _DECISIONS and seen.issuperset(_DECISIONS):
            yield invalid("status.conditions", kind, "a request cannot be both Approved and Denied")
    for kind in _FINAL:
        if _conditions(old, kind) and kind not in seen:
            yield forbidden("status.conditions", f"an update may not remove the condition {kind}")


def _stamp_conditions(obj: Object, old: Object, attributes: Attributes) -> None:
    now = timestamp(attributes.now)
    since = {
        (condition["type"], condition["status"]): condition["lastTransitionTime"] for condition in _conditions(old)
    }
    for condition in _conditions(obj):
        condition["lastUpdateTime"] = condition["lastUpdateTime"] or now
        if not condition["lastTransitionTime"]:
            condition["lastTransitionTime"] = since.get((condition["type"], condition["status"])) or now


class Approval(Subresource):
    keeps = ("spec",)
    unowned = ("spec", "status.certificate")

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        carry_over(obj["status"], old["status"], "certificate")
        _stamp_conditions(obj, old, attributes)

    def validate(self, obj: Object, old: Object) -> Problems:
        return _check_conditions(obj, old)


class Signing(Subresource):
    keeps = ("spec",)
    unowned = ("spec", "status.conditions")

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        # A signer's edits to a decision are dropped. Adding or removing one is refused.
        for kind in _DECISIONS:
            stated = _conditions(obj, kind)
            decided = _conditions(old, kind)
            if len(stated) == len(decided):
                for condition, original in zip(stated, decided, strict=True):
                    condition.clear()
                    condition.update(original)
        _stamp_conditions(obj, old, attributes)

    def validate(self, obj: Object, old: Object) -> Problems:
        yield from _check_conditions(obj, old)
        for kind in _DECISIONS:
            if len(_conditions(obj, kind)) > len(_conditions(old, kind)):
                yield forbidden("status.conditions", f"the condition {kind} may be added only through /approval")
        if obj["status"].get("certificate") != old["status"].get("certificate"):
            yield from fields(status=fields(certificate=pem.certificates))(obj)
            if "certificate" in old["status"]:
                yield forbidden("status.certificate", "may not be changed once it is set")


def _requested_duration(obj: Object, _: float) -> str:
    return human_duration(seconds) if (seconds := obj["spec"].get("expirationSeconds")) else NONE


def _progress(obj: Object, _: float) -> str:
    decision = next((kind for kind in ("Denied", "Approved") if _conditions(obj, kind)), "Pending")
    words = [decision]
    if _conditions(obj, "Failed"):
        words.append("Failed")
    if "certificate" in obj["status"]:
        words.append("Issued")
    return ",".join(words)


def _check_name(name: str) -> Problems:
    return ()


def _validate_update(obj: Object, old: Object) -> Problems:
    return ()


class CertificateSigningRequests(Strategy):
    selectable_fields = {"spec.signerName": text_at("spec.signerName")}
    unowned = ("spec",)
    subresources = {"approval": Approval(), "status": Signing()}
    table = Table(
        NAME,
        AGE,
        Column("SignerName", value_at("spec.signerName", NONE)),
        Column("Requestor", value_at("spec.username")),
        Column("RequestedDuration", _requested_duration),
        Column("Condition", _progress),
    )
    validation = Validation(_REQUEST, _validate_update, check_name=_check_name)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        user = attributes.user
        requester = {"username": user.name, "uid": user.uid, "groups": list(user.groups), "extra": dict(user.extra)}
        carry_over(obj["spec"], {name: value for name, value in requester.items() if value}, *requester)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        carry_over(obj, old, "spec")


STRATEGY = CertificateSigningRequests
