"""Short ways to write ConfigMaps, for tests that are about reading them."""

from tests.support.objects import CONFIGMAPS, configmap, version

STREAM = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}


async def make(api, *names, labels=None):
    """Returns the last one's version."""
    return [version(await api.post(CONFIGMAPS, configmap(name, labels, n="1"))) for name in names][-1]


async def change(api, name, n="2", **metadata):
    return version(await api.patch(f"{CONFIGMAPS}/{name}", {"metadata": metadata, "data": {"n": n}}))


def contents(listing):
    return {item["metadata"]["name"]: item["data"]["n"] for item in listing["items"]}
