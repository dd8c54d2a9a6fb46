"""Users who keep a control plane busy. Names and addresses are few, so that they are fought over and used again."""

import asyncio
import itertools
import random
from contextlib import asynccontextmanager, closing, suppress

from tests.robustness.connections import FAILURES, Connections
from tests.robustness.invariants import DEPENDENT
from tests.robustness.witness import PATIENCE_SECONDS
from tests.support.waiting import eventually
from tests.support.workloads import bare_pod, core, job, workload

# What the servers need to be started with.
FLAGS = ("--nodes=2", "--service-cluster-ip-range=10.96.0.0/27")
USERS = 4
_PAUSE_SECONDS = 0.1
_CORE = "/api/v1/namespaces/default"
_APPS = "/apis/apps/v1/namespaces/default"
_JOBS = "/apis/batch/v1/namespaces/default/jobs"
_LIMITED = "/api/v1/namespaces/limited"
_SETS = {"ordered": "OrderedReady", "parallel": "Parallel"}
_CASCADES = ("Background", "Foreground")
_serials = itertools.count()


async def set_up(deployment):
    # Its range has five addresses for four pods.
    small = {"name": "small", "labels": {"apiserver.test/simulated": "true", "size": "small"}}
    reserved = {"key": "small", "effect": "NoSchedule"}
    node = {"metadata": small, "spec": {"podCIDRs": ["10.200.0.0/29"], "taints": [reserved]}}
    crowded = {"nodeSelector": {"size": "small"}, "tolerations": [{"key": "small", "operator": "Exists"}]}
    quota = core("ResourceQuota", "few", spec={"hard": {"pods": "3", "secrets": "3"}})
    await deployment.insist("POST", "/api/v1/nodes", node)
    await deployment.insist("POST", f"{_APPS}/deployments", workload("Deployment", "crowded", crowded, replicas=4))
    await deployment.insist("POST", "/api/v1/namespaces", core("Namespace", "limited"))
    await deployment.insist("POST", f"{_LIMITED}/resourcequotas", quota)
    for name, policy in _SETS.items():
        stateful_set = workload("StatefulSet", name, replicas=3, podManagementPolicy=policy)
        await deployment.insist("POST", f"{_APPS}/statefulsets", stateful_set)

    async def is_known_everywhere():
        """As upstream, a server enforces only a quota that it has heard of."""
        path = f"{_LIMITED}/resourcequotas"
        listings = [await deployment.insist("GET", path, server=server) for server in deployment.servers]
        return all(listing["items"][0]["status"] for listing in listings)

    await eventually(is_known_everywhere, PATIENCE_SECONDS)


class Churn:
    def __init__(self):
        self.steps = 0

    async def go_on(self, steps):
        enough = self.steps + steps
        await eventually(lambda: self.steps >= enough, 3 * PATIENCE_SECONDS)


@asynccontextmanager
async def churning(deployment, rng):
    await set_up(deployment)
    churn = Churn()
    stop = asyncio.Event()

    async def use(own_rng):
        with closing(Connections()) as connections:
            user = User(connections, deployment.servers, own_rng)
            while not stop.is_set():
                with suppress(*FAILURES):
                    await user.step()
                    churn.steps += 1
                await asyncio.sleep(own_rng.uniform(0, 2 * _PAUSE_SECONDS))

    async with asyncio.TaskGroup() as tasks:
        for _ in range(USERS):
            tasks.create_task(use(random.Random(rng.random())))
        yield churn
        stop.set()


class User:
    """Each request goes to any server. What comes of it does not matter: only the store's history is judged."""

    def __init__(self, connections, servers, rng):
        self._connections = connections
        self._servers = servers
        self._rng = rng

    async def step(self):
        steps = [self.change_set, self.run_job, self.replace_deployment, self.delete_crowded_pod]
        steps += 2 * [self.change_service, self.fill_quota, self.change_owners]
        await self._rng.choice(steps)()

    async def change_set(self):
        name = self._rng.choice(list(_SETS))
        if self._rng.random() < 0.5:
            await self._send("DELETE", f"{_CORE}/pods/{name}-{self._rng.randrange(3)}")
            return
        # Too few images for a controller to trim a history, which would look like the collector's work.
        containers = [{"name": "app", "image": f"example.test/app:{self._rng.randrange(3)}"}]
        spec = self._rng.choice(
            [{"replicas": self._rng.randint(1, 4)}, {"template": {"spec": {"containers": containers}}}]
        )
        await self._send("PATCH", f"{_APPS}/statefulsets/{name}", {"spec": spec})

    async def run_job(self):
        name = f"job-{self._rng.randrange(3)}"
        found = await self._send("GET", f"{_JOBS}/{name}")
        if not found:
            mode = self._rng.choice(("NonIndexed", "NonIndexed", "Indexed"))
            await self._send("POST", _JOBS, job(name, completions=5, parallelism=2, completionMode=mode))
        elif "completionTime" in found["status"]:
            await self._send("DELETE", f"{_JOBS}/{name}", {"propagationPolicy": self._rng.choice(_CASCADES)})

    async def replace_deployment(self):
        await self._send("DELETE", f"{_APPS}/deployments/web", {"propagationPolicy": self._rng.choice(_CASCADES)})
        await self._send("POST", f"{_APPS}/deployments", workload("Deployment", "web", replicas=1))

    async def delete_crowded_pod(self):
        pods = await self._send("GET", f"{_CORE}/pods?labelSelector=app%3Dcrowded")
        if pods and pods["items"]:
            await self._send("DELETE", f"{_CORE}/pods/{self._rng.choice(pods['items'])['metadata']['name']}")

    async def change_service(self):
        name = f"service-{self._rng.randrange(6)}"
        kind = self._rng.choice(("ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer"))
        spec = {"type": kind, "ports": [{"port": 80}]}
        if kind != "ClusterIP" and self._rng.random() < 0.5:
            spec["ports"][0]["nodePort"] = 30000 + self._rng.randrange(4)
        if self._rng.random() < 0.3:
            await self._send("PATCH", f"{_CORE}/services/{name}", {"spec": spec})
            return
        if self._rng.random() < 0.3:
            spec["clusterIP"] = f"10.96.0.{self._rng.randrange(2, 5)}"
        await self._send("DELETE", f"{_CORE}/services/{name}")
        await self._send("POST", f"{_CORE}/services", core("Service", name, spec=spec))

    async def fill_quota(self):
        """The delete has the quota counted anew just as the creates are under way."""
        resource = self._rng.choice(("pods", "secrets"))
        stored = await self._send("GET", f"{_LIMITED}/{resource}")
        if stored and stored["items"]:
            await self._send("DELETE", f"{_LIMITED}/{resource}/{self._rng.choice(stored['items'])['metadata']['name']}")
        for _ in range(3):
            name = f"limited-{next(_serials)}"
            await self._send(
                "POST", f"{_LIMITED}/{resource}", bare_pod(name) if resource == "pods" else core("Secret", name)
            )

    async def change_owners(self):
        """An owner is replaced under its name, and gets a dependent before every server can have heard of it."""
        path = f"{_CORE}/configmaps"
        name, other = (f"owner-{number}" for number in self._rng.sample(range(4), 2))
        policy = self._rng.choice((*_CASCADES, "Background", "Orphan"))
        await self._send("DELETE", f"{path}/{name}", {"propagationPolicy": policy})
        owners = [await self._send("GET", f"{path}/{other}")] if self._rng.random() < 0.3 else []
        owners.append(await self._send("POST", path, core("ConfigMap", name)))
        references = [_reference(owner) for owner in owners if owner]
        if references:
            await self._send("POST", path, {"metadata": {"generateName": DEPENDENT, "ownerReferences": references}})

    async def _send(self, method, path, body=None):
        """The answer, or None for a refusal."""
        status, answer = await self._connections.request(self._rng.choice(self._servers), method, path, body)
        assert status not in (400, 405, 415, 500), answer
        return answer if status < 300 else None


def _reference(owner):
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": "v1", "kind": "ConfigMap", **identity, "blockOwnerDeletion": True}
