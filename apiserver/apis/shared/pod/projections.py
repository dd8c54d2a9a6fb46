"""Checks of the certificates that a projected volume can hold."""

from apiserver.apis.shared import signers
from apiserver.meta import Object
from apiserver.meta.checks import Check, even_if_absent, fields, one_of, required
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.meta.selectors import label_selector

CERTIFICATE_PATHS = ("credentialBundlePath", "keyPath", "certificateChainPath")
_KEY_TYPES = ("RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")
_by_signer = fields(signerName=required(signers.signer_name), labelSelector=label_selector)


def _bundle_selection(source: Object) -> Problems:
    if "name" in source and "signerName" in source:
        yield invalid("", source, "only one of name and signerName may be used")
    elif "signerName" in source:
        if not source["signerName"]:
            # Upstream reports the empty name twice.
            yield missing("signerName")
        yield from _by_signer(source)
    elif "name" in source:
        name = source["name"]
        if not name:
            yield missing("name")
        yield from under("name", signers.bundle_name(name, signers.signer_of_bundle(name)))
        if "labelSelector" in source:
            yield invalid("labelSelector", source["labelSelector"], "must be unset if name is given")
    else:
        yield missing("", "either name or signerName must be specified")


def trust_bundle(file_path: Check) -> Check:
    return fields(_bundle_selection, path=required(file_path))


def _certificate_settings(source: Object) -> Problems:
    if "maxExpirationSeconds" in source:
        seconds = source["maxExpirationSeconds"]
        yield from under("maxExpirationSeconds", signers.pod_certificate_life(seconds, source.get("signerName", "")))
    if source.keys().isdisjoint(CERTIFICATE_PATHS):
        yield missing("", f"needs at least one of {', '.join(CERTIFICATE_PATHS)}")


def pod_certificate(file_path: Check) -> Check:
    return fields(
        _certificate_settings,
        signerName=required(signers.signer_name),
        keyType=even_if_absent("", one_of(*_KEY_TYPES)),
        userAnnotations=signers.user_annotations,
        **dict.fromkeys(CERTIFICATE_PATHS, file_path),
    )
