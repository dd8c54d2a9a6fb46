"""ValidatingWebhookConfigurations."""

from apiserver.apis.admissionregistration import criteria
from apiserver.apis.shared import empty_fields
from apiserver.apis.shared.admission import REVIEW_VERSIONS
from apiserver.apis.shared.client_config import client_config
from apiserver.apis.shared.expressions import Scope
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, between, each, fields, holds, one_of, required, unique
from apiserver.meta.problems import Problems, invalid, missing
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation


def _review_versions(versions: list[str]) -> Problems:
    yield from (invalid(repeat.field, repeat.value, "duplicate version") for repeat in unique()(versions))
    if not any(version in REVIEW_VERSIONS for version in versions):
        yield invalid("", versions, f"must include {' or '.join(REVIEW_VERSIONS)}")


_WEBHOOK = fields(
    lambda webhook: [missing("sideEffects")] if webhook["sideEffects"] is None else (),
    name=required(
        names.dns_subdomain, holds(lambda name: name.count(".") > 1, "must be a domain of three parts or more")
    ),
    clientConfig=client_config,
    rules=each(criteria.rule),
    failurePolicy=criteria.failure_policy,
    sideEffects=one_of("None", "NoneOnDryRun"),
    timeoutSeconds=between(1, 30),
    admissionReviewVersions=required(each(names.dns_1035_label), _review_versions),
    reinvocationPolicy=one_of("IfNeeded", "Never"),
    matchConditions=criteria.match_conditions(Scope().expression_check("bool")),
    **criteria.SELECTION,
)
_CONFIGURATION = fields(webhooks=all_of(each(_WEBHOOK), unique("name")))


class ValidatingWebhookConfigurations(Strategy):
    updates_unconditionally = False
    generation_fields = ("webhooks",)
    table = Table(NAME, Column("Webhooks", lambda obj, _: len(obj.get("webhooks", ())), type="integer"), AGE)
    validation = Validation(_CONFIGURATION)

    def default(self, obj: Object) -> None:
        for webhook in obj.get("webhooks", ()):
            criteria.default_selection(webhook, ["rules"])
            webhook.setdefault("failurePolicy", "Fail")
            webhook.setdefault("timeoutSeconds", 10)
            if "service" in webhook["clientConfig"]:
                webhook["clientConfig"]["service"].setdefault("port", 443)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        empty_fields.raise_generation_if_any(obj, attributes, "webhooks")


STRATEGY = ValidatingWebhookConfigurations
