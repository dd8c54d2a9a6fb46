"""MutatingAdmissionPolicyBindings."""

from apiserver.apis.admissionregistration import bindings, policies
from apiserver.apis.shared.admission import MUTATING_POLICIES
from apiserver.meta.checks import fields


class MutatingAdmissionPolicyBindings(bindings.Bindings):
    validation = bindings.validation(MUTATING_POLICIES, fields(matchResources=policies.no_deletes))


STRATEGY = MutatingAdmissionPolicyBindings
