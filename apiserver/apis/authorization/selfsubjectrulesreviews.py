"""SelfSubjectRulesReviews: all that the caller may do in a namespace."""

from apiserver.attributes import Attributes
from apiserver.auth.identities import node_of
from apiserver.auth.role_rules import rule, urls
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action


class _Review(Action):
    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        if "namespace" not in body["spec"]:
            raise errors.bad_request("a SelfSubjectRulesReview needs spec.namespace")
        modes = context.access.modes
        rules: list[Object] = []
        notes: list[str] = []
        if "RBAC" in modes:
            rights = await context.access.rbac.rights(attributes.user, body["spec"]["namespace"])
            rules += rights.rules
            notes += filter(None, [rights.dangling])
        if "AlwaysAllow" in modes:
            rules += [rule("*", "*", "*"), urls("*", "*")]
        unlisted = []
        if "Node" in modes and node_of(attributes.user):
            unlisted.append("a node has further rights, which cannot be listed")
        if "Webhook" in modes:
            unlisted.append("webhook authorizer does not support user rule resolution")
        status = {
            "resourceRules": [each for each in rules if "resources" in each],
            "nonResourceRules": [each for each in rules if "nonResourceURLs" in each],
            "incomplete": bool(unlisted),
            **({"evaluationError": "; ".join([*notes, *unlisted])} if notes or unlisted else {}),
        }
        return {**body, "metadata": {}, "spec": {}, "status": status}


class SelfSubjectRulesReviews(Strategy):
    action = _Review()


STRATEGY = SelfSubjectRulesReviews
