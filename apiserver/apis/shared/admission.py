"""What both the validation of webhooks and policies and their enforcement need to know."""

import re

from apiserver.apis.shared.expressions import Scope
from apiserver.catalog.resources import Catalog, Resource
from apiserver.meta import Object

POLICIES = "validatingadmissionpolicies.admissionregistration.k8s.io"
BINDINGS = "validatingadmissionpolicybindings.admissionregistration.k8s.io"
MUTATING_POLICIES = "mutatingadmissionpolicies.admissionregistration.k8s.io"
MUTATING_BINDINGS = "mutatingadmissionpolicybindings.admissionregistration.k8s.io"
# The groups of TokenReview, SubjectAccessReview and the like, which are never stored.
REVIEW_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
REVIEW_VERSIONS = ("v1", "v1beta1")
# The reasons that a validation may give, with their HTTP statuses.
REASONS = {"Forbidden": 403, "Invalid": 422, "RequestEntityTooLarge": 413}
is_identifier = re.compile(
    r"(?!(?:true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return"
    r"|var|void|while)\Z)[_a-zA-Z]\w*",
    re.ASCII,
).fullmatch


def scope_of(spec: Object) -> Scope:
    named = [variable for variable in spec.get("variables", ()) if is_identifier(variable["name"])]
    return Scope(has_params="paramKind" in spec, variables=named)


def resource_for(catalog: Catalog, param_kind: Object) -> Resource | None:
    found = catalog.for_kind(param_kind.get("apiVersion", ""), param_kind.get("kind", ""))
    return found if found and found.is_stored else None
