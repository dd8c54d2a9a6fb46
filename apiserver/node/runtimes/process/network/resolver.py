"""A pod's /etc/hosts and /etc/resolv.conf. They follow the kubelet's kubelet_pods.go and network/dns/dns.go."""

from apiserver.meta import Object
from apiserver.meta.addresses import Address
from apiserver.node.downward import CLUSTER_DOMAIN, full_hostname, short_hostname

# Replaces the machine's nsswitch.conf. Ubuntu's sends names under .local, so cluster.local too, to multicast DNS.
NAME_SERVICE_SWITCH = "passwd: files\ngroup: files\nhosts: files dns\n"
_USUAL_HOSTS = (
    ("127.0.0.1", "localhost"),
    ("::1", "localhost ip6-localhost ip6-loopback"),
    ("fe00::0", "ip6-localnet"),
    ("fe00::0", "ip6-mcastprefix"),
    ("fe00::1", "ip6-allnodes"),
    ("fe00::2", "ip6-allrouters"),
)
# For `dnsPolicy: Default`. Pods cannot reach the machine's name server, so this is an address that refuses queries.
_NODES_NAME_SERVER = "127.0.0.1"
_MOST_NAME_SERVERS = 3


def hosts_file(pod: Object) -> str:
    spec = pod["spec"]
    lines = ["# Kubernetes-managed hosts file.", *map("\t".join, _USUAL_HOSTS)]
    names = dict.fromkeys([full_hostname(pod), short_hostname(pod)])
    lines += ["\t".join([each["ip"], *names]) for each in pod["status"].get("podIPs", ())]
    if aliases := spec.get("hostAliases"):
        lines += ["", "# Entries added by HostAliases."]
        lines += ["\t".join([alias["ip"], *alias.get("hostnames", ())]) for alias in aliases]
    return "".join(f"{line}\n" for line in lines)


def resolver_file(pod: Object, cluster_name_server: Address) -> str:
    spec = pod["spec"]
    policy = spec["dnsPolicy"]
    servers = [] if policy == "None" else [_NODES_NAME_SERVER]
    searches = []
    options = {}
    if policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not spec.get("hostNetwork")):
        servers = [str(cluster_name_server)]
        searches = [f"{pod['metadata']['namespace']}.svc.{CLUSTER_DOMAIN}", f"svc.{CLUSTER_DOMAIN}", CLUSTER_DOMAIN]
        options["ndots"] = "ndots:5"
    own = spec.get("dnsConfig", {})
    servers = list(dict.fromkeys([*servers, *own.get("nameservers", ())]))[:_MOST_NAME_SERVERS]
    searches = list(dict.fromkeys([*searches, *own.get("searches", ())]))
    for option in own.get("options", ()):
        name = option["name"]
        options[name] = f"{name}:{option['value']}" if option.get("value") else name
    lines = [("search", searches), *(("nameserver", [server]) for server in servers), ("options", [*options.values()])]
    return "".join(f"{keyword} {' '.join(words)}\n" for keyword, words in lines if words)
