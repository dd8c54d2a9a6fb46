"""ClusterTrustBundles: sets of certificate authorities, which a pod can mount."""

from apiserver.apis.shared import pem, signers
from apiserver.meta import Object, names
from apiserver.meta.checks import fields, immutable, max_bytes
from apiserver.meta.problems import Problems, under
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.tables import NAME, NONE, Column, Table
from apiserver.registry.validation import Validation

_fits = max_bytes(1024 * 1024)
_SPEC = fields(
    spec=fields(signerName=signers.signer_name, trustBundle=lambda text: _fits(text) or pem.authorities(text))
)
_FIXED = immutable("spec.signerName")


def _validate(obj: Object) -> Problems:
    name = signers.bundle_name(obj["metadata"].get("name", ""), obj["spec"].get("signerName", ""))
    return [*under("metadata.name", name), *_SPEC(obj)]


class ClusterTrustBundles(Strategy):
    updates_unconditionally = False
    selectable_fields = {"spec.signerName": text_at("spec.signerName")}
    table = Table(NAME, Column("SignerName", lambda obj, _: obj["spec"].get("signerName", NONE)))
    validation = Validation(
        _validate, lambda obj, old: [*_validate(obj), *_FIXED(obj, old)], check_name=names.path_segment
    )


STRATEGY = ClusterTrustBundles
