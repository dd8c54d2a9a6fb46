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
    return f"{difference.aspect} of {case.resource}: reference {difference.reference} | ours {difference.ours}"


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
