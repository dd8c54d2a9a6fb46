"""Plays stories on a cluster, each in a namespace of its own, and records all that a watcher sees of them."""

import asyncio
import json
import secrets
import time

from lightkube import KubeConfig
from lightkube.config import client_adapter

from tests.stories import rest
from tests.stories.story import EXIT, GATE

_COLLECTIONS = {
    "Pod": "/api/v1{}/pods",
    "Event": "/api/v1{}/events",
    "ServiceAccount": "/api/v1{}/serviceaccounts",
    "Deployment": "/apis/apps/v1{}/deployments",
    "ReplicaSet": "/apis/apps/v1{}/replicasets",
    "StatefulSet": "/apis/apps/v1{}/statefulsets",
    "DaemonSet": "/apis/apps/v1{}/daemonsets",
    "Job": "/apis/batch/v1{}/jobs",
}
_PATIENCE_SECONDS = 120
_LOOK_SECONDS = 0.25
# More than any story needs. It ends one whose workload makes pods for ever.
_MOST_ROUNDS = 20


class Player:
    """Its recording is a list. An entry has a watch event's `type` and `object`, or tells of a `step` or a `rest`."""

    def __init__(self, http, story):
        self.namespace = f"story-{story.name}-{secrets.token_hex(3)}"
        self._http = http
        self._story = story
        self._recording = []
        self._objects = {}
        self._revision = 0
        self._written_revision = 0
        self._changed_at = self._began = time.monotonic()
        self._has_account = asyncio.Event()

    def see(self, change):
        obj = change["object"]
        if obj["kind"] == "ServiceAccount":
            self._has_account.set()
            return
        obj["metadata"].pop("managedFields", None)
        revision = int(obj["metadata"]["resourceVersion"])
        self._revision = max(self._revision, revision)
        self._note(revision, **change)
        # A warning may be repeated for ever.
        if obj["kind"] != "Event" or change["type"] == "ADDED":
            self._changed_at = time.monotonic()
        if change["type"] == "DELETED":
            self._objects.pop(obj["metadata"]["uid"], None)
        elif obj["kind"] != "Event":
            self._objects[obj["metadata"]["uid"]] = obj

    async def play(self):
        await self._send("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        try:
            await asyncio.wait_for(self._has_account.wait(), _PATIENCE_SECONDS)
            for step in self._story.steps:
                self._note(self._revision + 0.5, step=str(step))
                await getattr(self, step.action)(step.argument)
                is_at_rest = await self._come_to_rest(step.quiet_seconds)
                self._note(self._revision + 0.25, rest=is_at_rest)
            return sorted(self._recording, key=lambda entry: entry["revision"])
        finally:
            await self._send("DELETE", f"/api/v1/namespaces/{self.namespace}")

    async def create(self, _):
        await self._send("POST", self._path(self._story.kind), self._story.manifest)

    async def patch(self, patch):
        await self._send("PATCH", self._path(self._story.kind, "it"), patch)

    async def delete(self, propagation):
        await self._send("DELETE", self._path(self._story.kind, "it"), {"propagationPolicy": propagation})

    async def evict(self, _):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "it"}}
        await self._send("POST", self._path("Pod", "it", "eviction"), eviction)

    async def delete_pod(self, _):
        for pod in self._active_pods()[:1]:
            await self._send("DELETE", self._path("Pod", pod["metadata"]["name"]))

    async def end_pod(self, code):
        for pod in self._active_pods()[:1]:
            order = {"metadata": {"annotations": {EXIT: str(code)}}}
            await self._send("PATCH", self._path("Pod", pod["metadata"]["name"]), order)

    async def end_all(self, _):
        await self._repeat(self._active_pods, lambda: self.end_pod(0))

    async def approve_one(self, _):
        for pod in self._unapproved_pods()[-1:]:
            approval = {"status": {"conditions": [{"type": GATE, "status": "True"}]}}
            await self._send("PATCH", self._path("Pod", pod["metadata"]["name"], "status"), approval)

    async def approve_all(self, _):
        await self._repeat(self._unapproved_pods, lambda: self.approve_one(None))

    async def _repeat(self, remaining, act):
        """One pod at a time, so that the order is the story's and not a matter of chance."""
        for _ in range(_MOST_ROUNDS):
            if not remaining():
                return
            await act()
            if not await self._come_to_rest(2):
                return

    def _active_pods(self):
        """In an order that is the same in every run, but for pods that nothing tells apart."""

        def place(pod):
            labels = pod["metadata"]["labels"]
            index = labels.get("apps.kubernetes.io/pod-index") or labels.get("batch.kubernetes.io/job-completion-index")
            return labels["version"], index or "", not rest.is_true(pod, GATE)

        return sorted(filter(rest.is_active, self._objects.values()), key=place)

    def _unapproved_pods(self):
        return [pod for pod in self._active_pods() if not rest.is_true(pod, GATE)]

    async def _come_to_rest(self, quiet_seconds):
        """False if it does not. Quiet is counted in looks, so a stall of the whole machine does not pass for it."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        quiet_looks = 0
        while quiet_looks * _LOOK_SECONDS < quiet_seconds:
            last_change = self._changed_at
            await asyncio.sleep(_LOOK_SECONDS)
            has_seen_all = self._changed_at == last_change and self._revision >= self._written_revision
            is_quiet = has_seen_all and rest.are_at_rest(self._objects.values())
            quiet_looks = quiet_looks + 1 if is_quiet else 0
            if time.monotonic() > deadline:
                return False
        return True

    def _note(self, revision, **entry):
        self._recording.append({"revision": revision, "seconds": round(time.monotonic() - self._began, 2), **entry})

    def _path(self, kind, *below):
        return "/".join([_COLLECTIONS[kind].format(f"/namespaces/{self.namespace}"), *below])

    async def _send(self, method, path, body=None):
        content_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        response = await self._http.request(method, path, json=body, headers={"Content-Type": content_type})
        assert response.is_success, f"{self._story.name}: {method} {path}: {response.text}"
        self._written_revision = int(response.json()["metadata"].get("resourceVersion", 0))


async def _watch(http, path, revision, players):
    while True:
        query = {"watch": "true", "resourceVersion": revision, "allowWatchBookmarks": "true"}
        async with http.stream("GET", path, params=query, timeout=None) as response:
            response.raise_for_status()
            async for line in response.aiter_lines():
                change = json.loads(line)
                assert change["type"] != "ERROR", change["object"]
                revision = change["object"]["metadata"]["resourceVersion"]
                if player := players.get(change["object"]["metadata"].get("namespace")):
                    player.see(change)


async def play(kubeconfig, stories, at_once, on_recorded):
    """Calls `on_recorded` with each story and its recording."""
    config = KubeConfig.from_file(kubeconfig).get()
    parameters = client_adapter.ConnectionParams(timeout=_PATIENCE_SECONDS, trust_env=False)
    places = asyncio.Semaphore(at_once)
    players = {}

    async def play_one(story):
        async with places:
            player = Player(http, story)
            players[player.namespace] = player
            on_recorded(story, await player.play())
            del players[player.namespace]

    async with client_adapter.AsyncClient(config, parameters) as http, asyncio.TaskGroup() as tasks:
        watches = []
        for collection in _COLLECTIONS.values():
            path = collection.format("")
            listed = (await http.get(path, params={"limit": 1})).raise_for_status().json()
            watches.append(tasks.create_task(_watch(http, path, listed["metadata"]["resourceVersion"], players)))
        await asyncio.wait([tasks.create_task(play_one(story)) for story in stories])
        for watch in watches:
            watch.cancel()
