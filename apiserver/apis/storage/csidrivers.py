"""CSIDrivers."""

from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at_least, between, each, fields, immutable, one_of
from apiserver.meta.problems import Problems, duplicate, invalid, under
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_DEFAULTS = {
    "attachRequired": True,
    "podInfoOnMount": False,
    "storageCapacity": False,
    "fsGroupPolicy": "ReadWriteOnceWithFSType",
    "requiresRepublish": False,
    "seLinuxMount": False,
}
_token_request = fields(expirationSeconds=between(10 * 60, 2**32))


def _token_requests(requests: list[Object]) -> Problems:
    seen = set()
    for index, request in enumerate(requests):
        audience = request["audience"]
        yield from under(
            f"[{index}]", [duplicate("audience", audience)] if audience in seen else _token_request(request)
        )
        seen.add(audience)


def _tokens_in_secrets(spec: Object) -> Problems:
    if "serviceAccountTokenInSecrets" in spec and "tokenRequests" not in spec:
        yield invalid("serviceAccountTokenInSecrets", spec["serviceAccountTokenInSecrets"], "needs tokenRequests")


_DRIVER = fields(
    spec=fields(
        _tokens_in_secrets,
        nodeAllocatableUpdatePeriodSeconds=at_least(10),
        fsGroupPolicy=one_of("File", "None", "ReadWriteOnceWithFSType"),
        tokenRequests=_token_requests,
        volumeLifecycleModes=each(one_of("Ephemeral", "Persistent"), indexed=False),
    )
)
_FIXED = immutable("spec.volumeLifecycleModes")


def _audiences_cell(driver: Object, _: float) -> str:
    requests = driver["spec"].get("tokenRequests")
    return ",".join(request["audience"] for request in requests) if requests else "<unset>"


def _validate_update(obj: Object, old: Object) -> Problems:
    yield from (*_DRIVER(obj), *_FIXED(obj, old))
    if (attaches := obj["spec"]["attachRequired"]) != old["spec"]["attachRequired"]:
        # The path is spelled as upstream spells it.
        yield invalid("spec.attachedRequired", attaches, "field is immutable")


class CSIDrivers(Strategy):
    updates_unconditionally = False
    table = Table(
        NAME,
        Column("AttachRequired", value_at("spec.attachRequired"), type="boolean"),
        Column("PodInfoOnMount", value_at("spec.podInfoOnMount"), type="boolean"),
        Column("StorageCapacity", value_at("spec.storageCapacity"), type="boolean"),
        Column("TokenRequests", _audiences_cell),
        Column("RequiresRepublish", value_at("spec.requiresRepublish"), type="boolean"),
        Column("Modes", lambda obj, _: ",".join(obj["spec"]["volumeLifecycleModes"])),
        AGE,
    )
    validation = Validation(_DRIVER, _validate_update)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        obj["spec"] = {**_DEFAULTS, "volumeLifecycleModes": ["Persistent"], **obj["spec"]}

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        self.context.release.disabled_fields(self.resource).drop(obj, old)
        # Unlike other kinds, a driver has no generation until its first change.
        if obj["spec"] != old["spec"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1


STRATEGY = CSIDrivers
