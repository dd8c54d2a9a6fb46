"""SelfSubjectRulesReviews: all that the caller may do in a namespace."""

from apiserver.attributes import Attributes
from apiserver.auth.identities import node_of
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action


class _Review(Action):
    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        if "namespace" not in body["spec"]:
            raise errors.bad_request("a SelfSubjectRulesReview needs spec.namespace")
        rights = await context.access.rbac.rights(attributes.user, body["spec"]["namespace"])
        status = {
            "resourceRules": [rule for rule in rights.rules if "resources" in rule],
            "nonResourceRules": [rule for rule in rights.rules if "nonResourceURLs" in rule],
            "incomplete": False,
            **({"evaluationError": rights.dangling} if rights.dangling else {}),
        }
        if node_of(attributes.user) and context.config.node_authorizer:
            status |= {"incomplete": True, "evaluationError": "a node has further rights, which cannot be listed"}
        return {**body, "metadata": {}, "spec": {}, "status": status}


class SelfSubjectRulesReviews(Strategy):
    action = _Review()


STRATEGY = SelfSubjectRulesReviews
