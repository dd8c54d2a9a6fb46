"""A custom resource for tests. `{ns}` in its group keeps one test's definition apart from another's."""

from tests.support.api import TABLE
from tests.support.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GROUP = "{ns}.example.test"
WIDGETS = f"/apis/{GROUP}/v1/namespaces/{{ns}}/widgets"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def struct(*rules, **properties):
    return {"type": "object", "properties": properties, **({"x-kubernetes-validations": rules} if rules else {})}


def served_version(spec=ANYTHING, name="v1", **more):
    schema = {"openAPIV3Schema": struct(spec=spec, status=ANYTHING)}
    return {"name": name, "served": True, "storage": name == "v1", "schema": schema, **more}


def definition(*versions, group=GROUP, **more):
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions or [served_version()], **more}
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return {**kind, "metadata": {"name": f"widgets.{group}"}, "spec": spec}


def widget(name="one", group=GROUP, **spec):
    return {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}


async def define(api, *versions, **more):
    async def is_served():
        return (await api.http.get(api.fill(WIDGETS))).is_success

    await api.post(DEFINITIONS, definition(*versions, **more))
    await eventually(is_served)


async def redefine(api, *versions):
    """Changes the versions, and waits until that holds: the first gets a column, which a Table then shows."""
    column = {"name": "Redefined", "type": "string", "jsonPath": ".kind"}
    versions = [{**versions[0], "additionalPrinterColumns": [column]}, *versions[1:]]

    async def holds():
        answer = await api.http.get(api.fill(WIDGETS), headers=TABLE)
        return answer.is_success and answer.json()["columnDefinitions"][-1]["name"] == column["name"]

    await api.patch(f"{DEFINITIONS}/widgets.{GROUP}", {"spec": {"versions": versions}})
    await eventually(holds)
