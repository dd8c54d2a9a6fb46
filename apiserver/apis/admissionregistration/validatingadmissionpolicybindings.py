"""ValidatingAdmissionPolicyBindings."""

from apiserver.apis.admissionregistration import bindings
from apiserver.apis.shared.admission import POLICIES
from apiserver.meta.checks import each, fields, holds, one_of, required, unique

_actions = required(
    each(one_of("Audit", "Deny", "Warn")),
    unique(),
    holds(lambda actions: not {"Deny", "Warn"} <= {*actions}, "must not contain both Deny and Warn"),
)


class ValidatingAdmissionPolicyBindings(bindings.Bindings):
    validation = bindings.validation(POLICIES, fields(validationActions=_actions))


STRATEGY = ValidatingAdmissionPolicyBindings
