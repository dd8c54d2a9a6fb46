"""A Service's IP families: how `ipFamilyPolicy`, `ipFamilies` and `clusterIPs` must agree, and fill each other in."""

from collections.abc import Sequence

from apiserver.apis.shared.service.spec import HEADLESS, has_cluster_ip, is_headless, same
from apiserver.meta import Object, addresses
from apiserver.meta.addresses import family, parse_ip
from apiserver.meta.checks import all_of, each, fields, one_of, unique
from apiserver.meta.problems import Problem, Problems, invalid, missing

FAMILIES = ("IPv4", "IPv6")
SINGLE = "SingleStack"
PREFER_DUAL = "PreferDualStack"
REQUIRE_DUAL = "RequireDualStack"
_LISTS = ("clusterIPs", "ipFamilies")
_FIXED = "may not change once set"
_RELEASE = f"must be '{SINGLE}' to release the second address"


def _first_is_cluster_ip(spec: Object) -> Problems:
    ips = spec.get("clusterIPs")
    if "clusterIP" in spec and not ips:
        yield missing("clusterIPs")
    elif ips and ips[0] != spec.get("clusterIP"):
        yield invalid("clusterIPs", ips, "must start with `clusterIP`, and be empty without it")


def _one_address_a_family(spec: Object) -> Problems:
    ips = spec.get("clusterIPs", [])
    malformed = [
        problem.under(f"clusterIPs[{index}]")
        for index, text in enumerate(ips)
        if (index, text) != (0, HEADLESS)
        for problem in addresses.ip(text)
    ]
    if len(ips) > 1 and ips[0] == HEADLESS:
        malformed.append(invalid("clusterIPs", ips, f"'{HEADLESS}' must be the only value"))
    yield from malformed
    if len(ips) > 2:
        yield invalid("clusterIPs", ips, "may hold at most 2 values")
    if malformed or is_headless(spec):
        return
    found = [family(parse_ip(text)) for text in ips]
    if len(found) > 1 and len(set(found)) == 1:
        yield invalid("clusterIPs", ips, "may hold only one address of each IP family")
    for index, (actual, wanted) in enumerate(zip(found, spec.get("ipFamilies", ()), strict=False)):
        if wanted in FAMILIES and actual != wanted:
            yield invalid(f"clusterIPs[{index}]", ips[index], f"must be an {wanted} address, as `ipFamilies` says")


cluster_ips = fields(
    _first_is_cluster_ip,
    _one_address_a_family,
    ipFamilies=all_of(each(one_of(*FAMILIES)), unique()),
    ipFamilyPolicy=one_of(SINGLE, PREFER_DUAL, REQUIRE_DUAL),
)


def settle_families(spec: Object, old: Object, configured: Sequence[str]) -> list[Problem]:
    """Fills in the policy and the families, given the cluster's, or says why not. `old` is empty for a create."""
    unchanged = same(spec, old, "type", "ipFamilyPolicy", *_LISTS)
    # A Service that merely prefers two families is left as it is when the cluster gains or loses one.
    if not has_cluster_ip(spec) or (unchanged and spec.get("ipFamilyPolicy") == PREFER_DUAL):
        return []
    # Its endpoints are written by hand, so they may be of any family.
    is_manual = spec.get("clusterIP") == HEADLESS and "selector" not in spec
    policy = spec.setdefault("ipFamilyPolicy", old.get("ipFamilyPolicy", REQUIRE_DUAL if is_manual else SINGLE))
    if problems := list(cluster_ips(spec)) or [*_fit_policy(spec, old), *_infer_families(spec, configured)]:
        return problems
    families = spec.setdefault("ipFamilies", [configured[0]])
    available = FAMILIES if is_manual else configured
    if policy == REQUIRE_DUAL and len(available) < 2:
        problems.append(invalid("ipFamilyPolicy", policy, "this cluster is not configured for dual-stack services"))
    for index, name in enumerate(families):
        if name not in available:
            problems.append(invalid(f"ipFamilies[{index}]", name, "not configured on this cluster"))
    if policy != SINGLE:
        families += [name for name in available if name not in families]
    return problems


def _fit_policy(spec: Object, old: Object) -> Problems:
    policy = spec["ipFamilyPolicy"]
    for name in _LISTS:
        count = len(spec.get(name, ()))
        if policy != SINGLE:
            if 0 < count < len(old.get(name, ())):
                yield invalid("ipFamilyPolicy", policy, _RELEASE)
        elif count > 1 and same(spec, old, name):
            spec[name] = spec[name][:1]
        elif count > 1:
            yield invalid("ipFamilyPolicy", policy, f"must be '{REQUIRE_DUAL}' or '{PREFER_DUAL}' for two {name}")


def _infer_families(spec: Object, configured: Sequence[str]) -> Problems:
    for index, text in enumerate([] if is_headless(spec) else spec.get("clusterIPs", [])):
        if index < len(spec.get("ipFamilies", ())):
            continue
        if (name := family(parse_ip(text))) in configured:
            spec.setdefault("ipFamilies", []).append(name)
        else:
            yield invalid(f"clusterIPs[{index}]", text, f"{name} is not configured on this cluster")


def stack_changes(spec: Object, old: Object) -> Problems:
    """An update may add or release a second address and family. The first ones stay."""
    if not has_cluster_ip(spec) or not has_cluster_ip(old):
        return
    ips = spec.get("clusterIPs", [])
    old_ips = old.get("clusterIPs", [])
    compared = len(ips) if len(ips) == len(old_ips) else min(1, len(old_ips))
    for index in range(compared):
        if ips[index : index + 1] != [old_ips[index]]:
            yield invalid(f"clusterIPs[{index}]", ips, _FIXED)
    if len(ips) == 1 < len(old_ips) and spec.get("ipFamilyPolicy") != SINGLE:
        yield invalid("ipFamilyPolicy", spec.get("ipFamilyPolicy"), _RELEASE)
    if not is_headless(spec) and not is_headless(old):
        families = spec.get("ipFamilies", [])
        old_families = old.get("ipFamilies", [])
        for name, old_name in zip(families, old_families, strict=False):
            if name != old_name:
                yield invalid("ipFamilies[0]", families, _FIXED)
