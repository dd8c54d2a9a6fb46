"""Creating a CustomResourceDefinition costs the same however many there are."""

from collections import Counter

import pytest

from apiserver.catalog.resources import Catalog
from apiserver.crds.definitions import conditions
from apiserver.registry.informers import SharedInformers

pytestmark = pytest.mark.apiserver(controllers="default")


def definition(number, group):
    schema = {"openAPIV3Schema": {"type": "object"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"things{number}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": f"things{number}", "kind": f"Thing{number}"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def test_a_new_definition_has_no_other_looked_at(apiserver, monkeypatch):
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*arguments):
            calls[name] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    apiserver.apply([definition(number, "example.test") for number in range(40)])
    apiserver.settle()
    count(Catalog, "__iter__")
    count(SharedInformers, "metadata_informer")
    count(conditions, "judged")
    apiserver.apply(definition(40, "example.test"))
    apiserver.settle()
    assert calls["__iter__"] == 0
    assert calls["metadata_informer"] < 10
    assert calls["judged"] < 10
