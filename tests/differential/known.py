"""The differences from kube-apiserver that the differential test tolerates. docs/compatibility.md lists them too.

Each has an example, so that one which has gone is noticed, whatever the seed.
"""

import re
from collections.abc import Callable
from typing import NamedTuple


class Known(NamedTuple):
    why: str
    # Is searched for in the `description` of a case.
    pattern: str
    # Takes a server and a namespace, and returns the answer that differs. A fact of the surface is its own example.
    example: Callable | None = None

    def explains(self, case):
        return bool(case.difference and re.search(self.pattern, description(case)))


def description(case):
    difference = case.difference
    answers = f"reference {difference.reference} | ours {difference.ours}"
    return f"{difference.aspect} of {case.resource}: {case.request} | {answers}"


def _malformed_value_in_conflict(server, namespace):
    path = f"/api/v1/namespaces/{namespace}/resourcequotas/a"
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "a"}}
    server.store_by_apply(path, {**quota, "spec": {"hard": {"cpu": "1"}}}, "alice")
    return server.patch(path, "apply", {**quota, "spec": {"hard": {"cpu": "lots"}}}, fieldManager="bob")


def _number_beyond_32_bits(server, namespace):
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
    server.store(leases, {"metadata": {"name": "a"}})
    return server.patch(f"{leases}/a", "strategic", {"spec": {"leaseTransitions": 2**32 + 1}})


def _name_and_another_problem(server, namespace):
    body = {"metadata": {"name": ".."}, "spec": {"signerName": "example.com/a"}}
    return server.send("POST", "/apis/certificates.k8s.io/v1/certificatesigningrequests?dryRun=All", body)


def _webhook_service_without_a_name(server, namespace):
    hook = {"name": "a.example.com", "clientConfig": {"service": {"namespace": "a"}}}
    hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
    collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    return server.send("POST", f"{collection}?dryRun=All", {"metadata": {"name": "a"}, "webhooks": [hook]})


def _empty_element_order(server, namespace):
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    server.store(accounts, {"metadata": {"name": "a"}, "secrets": [{"name": "old"}]})
    return server.patch(f"{accounts}/a", "strategic", {"secrets": [{"name": "new"}], "$setElementOrder/secrets": []})


KNOWN = [
    Known(
        "An apply that has a malformed value and a conflict is refused for the value.",
        r"^verdict .* reference 409 .* \| ours 400 failed to create typed patch object",
        _malformed_value_in_conflict,
    ),
    Known(
        "A number that does not fit 32 bits is refused. In an apply or a strategic patch, upstream wraps it around.",
        r"\| ours 4\d\d .*cannot unmarshal number \d{10} into",
        _number_beyond_32_bits,
    ),
    Known(
        "A name that cannot be in a path is reported beside other problems. For some kinds upstream reports it last.",
        r"^causes .* reference 422 +\| ours 422 metadata\.name \[Invalid] [^;]*may not (be|contain) '[./%]+'\"$",
        _name_and_another_problem,
    ),
    Known(
        "A webhook's service that lacks its name or its namespace is refused for that field. Upstream names the other.",
        r"^causes .* reference 422 \S+\.service\.name(space)? \[Required] [^;]*\| ours 422 \S+\.service\.name[^;]*$",
        _webhook_service_without_a_name,
    ),
    Known(
        "Beside an empty $setElementOrder, a strategic patch puts new items first. Upstream may put them last.",
        r'^object .*"\$setElementOrder/(\w+)":\[].* \| reference \S*\b\1\[\d+]\S* = .* \| ours \S*\b\1\[',
        _empty_element_order,
    ),
    Known(
        "OpenAPI leaves out the types of discovery and of watch events, which no kind refers to.",
        r"^object of openapi: .*meta\.v1\.(APIResource|APIResourceList|WatchEvent)\b.* = \"<absent>\"$",
    ),
    Known(
        "OpenAPI names the values that a rule's scope and a webhook's reinvocationPolicy can have.",
        r"^object of openapi: .*admissionregistration\.\w+\.\w+\.(scope|reinvocationPolicy)\.enum = \"<absent>\" \|",
    ),
]


def unknown(cases):
    """The cases that differ in a way that is not listed."""
    return [case for case in cases if case.difference and not any(each.explains(case) for each in KNOWN)]
