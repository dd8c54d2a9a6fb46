"""Checks of signers' names, and of what trust bundles and pod certificates derive from them."""

from apiserver.meta import names
from apiserver.meta.checks import between
from apiserver.meta.problems import Problems, invalid, too_long

_LONGEST_DOMAIN = 253
_LONGEST_SIGNER = 571
_HOUR = 3600
_DAY = 24 * _HOUR
_LARGEST_ANNOTATIONS = 256 * 1024


def signer_name(name: str) -> Problems:
    if name.count("/") != 1:
        yield invalid("", name, "must be a domain and a path, such as example.com/signer")
        return
    domain, _, path = name.partition("/")
    if "." not in domain or any(map(names.dns_label, domain.split("."))):
        yield invalid("", domain, "the domain must be at least two DNS labels")
    if any(map(names.dns_subdomain, path.split("."))):
        yield invalid("", path, "the path must be DNS labels with dots between them")
    if len(domain) > _LONGEST_DOMAIN or len(name) > _LONGEST_SIGNER:
        yield too_long("", _LONGEST_SIGNER if len(name) > _LONGEST_SIGNER else _LONGEST_DOMAIN)


def signer_of_bundle(name: str) -> str:
    """`example.com/signer` for the bundle `example.com:signer:v1`. It is empty for a bundle without a signer."""
    return name.rpartition(":")[0].replace(":", "/")


def bundle_name(name: str, signer: str) -> Problems:
    if not signer:
        if ":" in name:
            return [invalid("", name, 'a ClusterTrustBundle without a signer must not have ":" in its name')]
        return names.dns_subdomain(name)
    prefix = signer.replace("/", ":") + ":"
    if not name.startswith(prefix):
        return [invalid("", name, f"a ClusterTrustBundle of the signer {signer} must be named with prefix {prefix}")]
    return names.dns_subdomain(name.removeprefix(prefix))


def pod_certificate_life(seconds: int, signer: str) -> Problems:
    domain = signer.partition("/")[0]
    is_of_kubernetes = f".{domain}".endswith(".kubernetes.io")
    return between(_HOUR, _DAY if is_of_kubernetes else 91 * _DAY)(seconds)


def user_annotations(annotations: dict[str, str]) -> Problems:
    for key in annotations:
        if "/" not in key or names.qualified_name(key.lower()):
            yield invalid("", key, "must be a domain-prefixed key, such as example.com/name")
    if sum(len(key.encode()) + len(value.encode()) for key, value in annotations.items()) > _LARGEST_ANNOTATIONS:
        yield too_long("", _LARGEST_ANNOTATIONS)
