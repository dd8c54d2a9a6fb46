"""The check of a whole pod spec, in a pod and in a template."""

from apiserver.apis.shared.pod import affinity, containers, environment, hosts, resources, security
from apiserver.apis.shared.pod.annotations import check_annotations, has_profiles, profiles_match_fields
from apiserver.apis.shared.pod.spec import projections
from apiserver.apis.shared.pod.volumes import volumes_and_mounts
from apiserver.meta import Object, names
from apiserver.meta.addresses import ip
from apiserver.meta.checks import all_of, between, each, fields, holds, if_has, matches, one_of, required
from apiserver.meta.features import by_gate
from apiserver.meta.metadata import template_metadata
from apiserver.meta.problems import Problems, duplicate, forbidden, missing, under

# What a resolver reads from resolv.conf.
_MOST_NAMESERVERS = 3
_MOST_SEARCHES = 32
_LONGEST_SEARCH_LINE = 2048
_SEARCH_LABEL = r"_?[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_search_domain = by_gate(
    "RelaxedDNSSearchValidation",
    on=matches(
        rf"\.|{_SEARCH_LABEL}(?:\.{_SEARCH_LABEL})*\.?", "must be a DNS subdomain, which may contain '_'", longest=254
    ),
    off=lambda domain: names.dns_subdomain(domain.removesuffix(".")),
)
_dns_config = fields(
    nameservers=all_of(
        holds(lambda servers: len(servers) <= _MOST_NAMESERVERS, f"must have at most {_MOST_NAMESERVERS} items"),
        each(ip),
    ),
    searches=all_of(
        holds(lambda domains: len(domains) <= _MOST_SEARCHES, f"must have at most {_MOST_SEARCHES} items"),
        holds(
            lambda domains: len(" ".join(domains)) <= _LONGEST_SEARCH_LINE,
            f"must have at most {_LONGEST_SEARCH_LINE} characters, with the spaces between them",
        ),
        each(_search_domain),
    ),
    options=each(lambda option: () if "name" in option else [missing("", "needs a name")]),
)


def _has_nameservers(spec: Object) -> Problems:
    if spec["dnsPolicy"] != "None" or "nameservers" in spec.get("dnsConfig", ()):
        return ()
    return [missing("dnsConfig.nameservers" if "dnsConfig" in spec else "dnsConfig", "is needed by dnsPolicy None")]


def _scheduling_gates(gates: list[Object]) -> Problems:
    seen = set()
    for index, name in enumerate(gate["name"] for gate in gates):
        yield from under(f"[{index}]", names.qualified_name(name))
        if name in seen:
            yield duplicate(f"[{index}]", name)
        seen.add(name)


_preemption_policy = one_of("Never", "PreemptLowerPriority")
_spec = fields(
    *containers.WITHIN_POD,
    resources.pod_level_resources,
    security.sysctls,
    hosts.operating_system,
    hosts.host_namespaces,
    hosts.host_processes,
    hosts.hostname_override,
    environment.files_are_in_empty_dirs,
    _has_nameservers,
    containers=required(each(containers.regular)),
    initContainers=each(containers.init),
    ephemeralContainers=each(containers.ephemeral),
    resourceClaims=resources.declared_claims,
    overhead=resources.overhead,
    securityContext=security.pod_context,
    restartPolicy=one_of("Always", "OnFailure", "Never"),
    activeDeadlineSeconds=between(1, 2**31 - 1),
    readinessGates=each(fields(conditionType=names.qualified_name)),
    serviceAccountName=names.dns_subdomain,
    runtimeClassName=names.dns_subdomain,
    hostname=names.dns_label,
    subdomain=names.dns_label,
    hostAliases=each(fields(ip=ip, hostnames=each(names.dns_subdomain))),
    dnsPolicy=one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    dnsConfig=_dns_config,
    nodeName=names.dns_subdomain,
    nodeSelector=names.labels,
    affinity=affinity.affinity,
    tolerations=affinity.tolerations,
    topologySpreadConstraints=affinity.topology_spread,
    schedulingGates=_scheduling_gates,
    priorityClassName=names.dns_subdomain,
    preemptionPolicy=lambda policy: _preemption_policy(policy) if policy else [missing("")],
)


def pod_template(template: Object) -> Problems:
    metadata = template["metadata"]
    spec = template["spec"]
    # Upstream leaves "metadata" out of these paths.
    problems = list(template_metadata(metadata))
    if "annotations" in metadata:
        problems += under("annotations", check_annotations(metadata["annotations"], spec))
    volumes = volumes_and_mounts(spec, "", is_template=True)
    return problems + under("spec", (*_spec(spec), *volumes, *_at_creation(template)))


def _volumes(pod: Object) -> Problems:
    return under("spec", volumes_and_mounts(pod["spec"], pod["metadata"].get("name", "")))


def _annotations(pod: Object) -> Problems:
    annotations = pod["metadata"].get("annotations")
    return under("metadata.annotations", check_annotations(annotations, pod["spec"])) if annotations else ()


def _at_creation(holder: Object) -> Problems:
    if "ephemeralContainers" in holder["spec"]:
        yield forbidden("ephemeralContainers", "can be added only to an existing pod, through its subresource")
    if "annotations" in holder["metadata"] and has_profiles(holder["metadata"]["annotations"]):
        yield from profiles_match_fields(holder["metadata"]["annotations"], holder["spec"])


@if_has("volumes")
def _tokens_have_an_account(spec: Object) -> Problems:
    for index, volume in enumerate(() if "serviceAccountName" in spec else spec["volumes"]):
        for position, source in enumerate(projections(volume)):
            if "serviceAccountToken" in source:
                path = f"volumes[{index}].projected.sources[{position}].serviceAccountToken"
                yield forbidden(path, "needs serviceAccountName to be set")


@if_has("schedulingGates")
def _gated_pod_has_no_node(spec: Object) -> Problems:
    if "nodeName" in spec:
        yield forbidden("nodeName", "cannot be set until all schedulingGates have been cleared")


_unpadded_images = each(fields(image=containers.unpadded_image))
# Checked only for a pod. In a template these may still be wrong, since admission can fix them in its pods.
_runnable = fields(_tokens_have_an_account, containers=_unpadded_images, initContainers=_unpadded_images)
check_pod = fields(_volumes, _annotations, spec=all_of(_spec, _runnable))
check_new_pod = fields(
    _volumes,
    _annotations,
    lambda pod: under("spec", _at_creation(pod)),
    spec=all_of(_spec, _runnable, _gated_pod_has_no_node),
)
