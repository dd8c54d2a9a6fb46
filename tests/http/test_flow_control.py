"""Priority and fairness. A `delay` fault keeps a request in its seats until the clock is advanced."""

import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from apiserver.apis.flowcontrol import initial
from apiserver.catalog.release import release_for
from apiserver.config import Config
from apiserver.flowcontrol.levels import Level, share_out
from apiserver.flowcontrol.queues import QueueSet, Queuing, RejectedError
from apiserver.flowcontrol.schemas import FlowSchema
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User
from tests.support.objects import CONFIGMAPS, PODS, configmap
from tests.support.serving import served
from tests.support.waiting import eventually

FLOWS = "/apis/flowcontrol.apiserver.k8s.io/v1"
SCHEMAS, LEVELS = FLOWS + "/flowschemas", FLOWS + "/prioritylevelconfigurations"
QUEUE = {"type": "Queue", "queuing": {"queues": 64, "handSize": 1, "queueLengthLimit": 2}}
LEASE = {"group": "coordination.k8s.io", "resource": "leases", "namespace": "a"}
HOUR = 3600


def as_user(name):
    return {"Impersonate-User": name}


async def let_everyone_in(api):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    binding = {
        "metadata": {"name": "all"},
        "roleRef": role,
        "subjects": [{"kind": "Group", "name": "system:authenticated"}],
    }
    await api.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)


async def narrow_level(api, response):
    """Gives every user one level, which runs one request at a time."""
    await let_everyone_in(api)
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": response}
    await api.post(LEVELS, {"metadata": {"name": "narrow"}, "spec": {"type": "Limited", "limited": limited}})
    spec = {**initial.SCHEMA_SPECS["global-default"], "priorityLevelConfiguration": {"name": "narrow"}}
    made = await api.post(SCHEMAS, {"metadata": {"name": "narrow"}, "spec": {**spec, "matchingPrecedence": 500}})

    async def is_in_force():
        await api.get("/apis", headers=as_user("ada"))
        return api.last.headers["X-Kubernetes-PF-FlowSchema-UID"] == made["metadata"]["uid"]

    await eventually(is_in_force)


async def metric(api, name, **labels):
    samples = [each for family in text_string_to_metric_families(await api.get("/metrics")) for each in family.samples]
    name = f"apiserver_flowcontrol_{name}"
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


async def until_metric(api, name, value):
    async def is_reached():
        return await metric(api, name, priority_level="narrow") == value

    await eventually(is_reached)


async def test_a_full_level_rejects_all_but_probes_and_the_admin(apiserver, api):
    await narrow_level(api, {"type": "Reject"})
    with apiserver.faults.delay(HOUR, resource="configmaps") as fault:
        slow = asyncio.create_task(api.get(CONFIGMAPS, headers=as_user("ada")))
        await eventually(lambda: fault.hits)
        await api.get(PODS, headers=as_user("bob"), expect=429)
        assert api.last.headers["Retry-After"] == "1"
        assert api.last.headers["X-Kubernetes-PF-PriorityLevel-UID"]
        await api.get(PODS)
        await api.get("/readyz", headers=as_user("bob"))
        apiserver.advance_clock(HOUR)
        await slow
    await api.get(PODS, headers=as_user("bob"))
    assert await metric(api, "rejected_requests_total", flow_schema="narrow", reason="concurrency-limit") == 1


async def test_a_busy_user_fills_only_their_own_queue(apiserver, api):
    await narrow_level(api, QUEUE)
    with apiserver.faults.delay(HOUR, resource="configmaps", count=1) as fault:
        busy = asyncio.gather(*(api.get(CONFIGMAPS, headers=as_user("ada")) for _ in range(3)))
        await until_metric(api, "current_inqueue_requests", 2)
        await api.get(PODS, headers=as_user("ada"), expect=429)
        await api.get(PODS, headers=as_user("bob"), timeout="4ms", expect=429)
        other = asyncio.create_task(api.get(PODS, headers=as_user("bob")))
        await until_metric(api, "current_inqueue_requests", 3)
        assert fault.hits == 1
        apiserver.advance_clock(HOUR)
        await asyncio.gather(busy, other)
    assert [each.user for each in apiserver.requests if each.status == 200 and each.verb == "list"][-1] == "ada"
    assert await metric(api, "rejected_requests_total", reason="queue-full") == 1
    assert await metric(api, "rejected_requests_total", reason="time-out") == 1
    await until_metric(api, "current_executing_seats", 0)


async def test_a_client_that_leaves_gives_up_its_place(apiserver, api):
    await narrow_level(api, QUEUE)
    with apiserver.faults.delay(HOUR, resource="configmaps") as fault:
        slow = asyncio.create_task(api.get(CONFIGMAPS, headers=as_user("ada")))
        await eventually(lambda: fault.hits)
        leaving = asyncio.create_task(api.get(PODS, headers=as_user("bob")))
        await until_metric(api, "current_inqueue_requests", 1)
        leaving.cancel()
        await until_metric(api, "current_inqueue_requests", 0)
        apiserver.advance_clock(HOUR)
        await slow
    assert await metric(api, "rejected_requests_total") == 0


async def test_an_open_watch_has_no_seat(api):
    await narrow_level(api, {"type": "Reject"})
    await api.watch(PODS, headers=as_user("ada"))
    await api.get(PODS, headers=as_user("ada"))


async def test_a_list_takes_seats_by_its_size(apiserver, api):
    await let_everyone_in(api)
    for name in "abcd":
        await api.post(CONFIGMAPS, configmap(name, text="x" * 99_000))
    with apiserver.faults.delay(HOUR, resource="configmaps") as fault:
        lists = asyncio.gather(*(api.get(CONFIGMAPS, headers=as_user("ada"), limit=limit) for limit in (0, 1)))
        await eventually(lambda: fault.hits == 2)
        assert await metric(api, "current_executing_seats", priority_level="global-default") == 4 + 1
        apiserver.advance_clock(HOUR)
        await lists


async def test_without_priority_and_fairness_reads_and_writes_have_a_limit_each():
    async with served(enable_priority_and_fairness=False, max_requests_inflight=1, allow_faults=True) as api:
        await let_everyone_in(api)
        await api.post("/debug/faults", {"type": "delay", "seconds": HOUR, "resource": "secrets"})
        slow = asyncio.create_task(api.get("/api/v1/secrets"))

        async def is_refused():
            return (await api.http.get("/apis", headers=as_user("ada"))).status_code == 429

        await eventually(is_refused)
        await api.post(CONFIGMAPS, configmap("a"), headers=as_user("ada"))
        assert "X-Kubernetes-PF-FlowSchema-UID" not in api.last.headers
        await api.post("/debug/faults", {"type": "advance-clock", "seconds": HOUR})
        await slow


async def test_a_schema_dangles_while_its_level_is_missing(api):
    async def reason():
        return (await api.get(SCHEMAS + "/a"))["status"].get("conditions", [{}])[0].get("reason")

    async def has(wanted):
        return await reason() == wanted

    await api.post(SCHEMAS, {"metadata": {"name": "a"}, "spec": {"priorityLevelConfiguration": {"name": "b"}}})
    await eventually(lambda: has("NotFound"))
    await api.post(LEVELS, {"metadata": {"name": "b"}, "spec": initial.LEVEL_SPECS["system"]})
    await eventually(lambda: has("Found"))


async def test_the_defaults_come_back_unless_a_user_has_taken_them_over(apiserver, api):
    await api.delete(LEVELS + "/catch-all")
    await api.patch(SCHEMAS + "/probes", {"spec": {"matchingPrecedence": 3}})
    taken = {"metadata": {"annotations": {initial.AUTO_UPDATE: "false"}}, "spec": {"matchingPrecedence": 3}}
    await api.patch(SCHEMAS + "/system-nodes", taken)
    await api.get("/apis", headers=as_user("ada"))

    async def precedence(name):
        return (await api.get(f"{SCHEMAS}/{name}"))["spec"]["matchingPrecedence"]

    async def are_back():
        apiserver.advance_clock(60)
        return len((await api.get(LEVELS))["items"]) == 8 and await precedence("probes") == 2

    await eventually(are_back)
    assert await precedence("system-nodes") == 3


async def test_answers_name_the_defaults_before_anybody_has_read_them(api):
    await api.get("/apis", headers=as_user("ada"))
    told = [api.last.headers[f"X-Kubernetes-PF-{name}-UID"] for name in ("FlowSchema", "PriorityLevel")]
    assert told == [(await api.get(path + "/global-default"))["metadata"]["uid"] for path in (SCHEMAS, LEVELS)]


@pytest.mark.parametrize("first_use", ["list", "watch", "create", "delete", "restart"])
async def test_the_defaults_are_there_whatever_comes_first(apiserver, api, first_use):
    if first_use == "watch":
        assert await (await api.watch(LEVELS, resourceVersion=0)).take(8)
    elif first_use == "create":
        await api.post(LEVELS, {"metadata": {"name": "system"}, "spec": initial.LEVEL_SPECS["system"]}, expect=409)
    elif first_use == "delete":
        await api.delete(SCHEMAS + "/probes")
    elif first_use == "restart":
        apiserver.faults.restart()
    assert len((await api.get(LEVELS, resourceVersion=0))["items"]) == 8


async def test_the_defaults_are_in_normal_form(api):
    for resource, obj in initial.objects(Config(), release_for(Config())):
        path = f"{FLOWS}/{resource.partition('.')[0]}/{obj['metadata']['name']}"
        stored = await api.get(path)
        assert (await api.put(path, stored))["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]


@pytest.mark.parametrize(
    ("user", "request_", "schema"),
    [
        ("system:kube-scheduler", {"verb": "update", **LEASE}, "system-leader-election"),
        ("system:kube-scheduler", {"verb": "list", "resource": "pods"}, "kube-scheduler"),
        ("system:serviceaccount:kube-system:a", {"verb": "get"}, "kube-system-service-accounts"),
        ("system:serviceaccount:kube-systemx:a", {"verb": "get"}, "global-default"),
        ("node", {"verb": "patch", "resource": "nodes", "subresource": "status"}, "system-node-high"),
        ("node", {"verb": "get", "resource": "nodes", "subresource": "proxy"}, "system-nodes"),
        ("ada", {"verb": "get", "path": "/readyz/etcd"}, "probes"),
        ("ada", {"verb": "get", "path": "/readyzz"}, "global-default"),
    ],
)
def test_the_first_schema_that_matches(user, request_, schema):
    groups = ("system:authenticated", "system:nodes") if user == "node" else ("system:authenticated",)
    info = RequestInfo(**{"path": "/", **request_})
    schemas = [FlowSchema({"metadata": {"name": name}, "spec": spec}) for name, spec in initial.SCHEMA_SPECS.items()]
    assert next(each.name for each in schemas if each.matches(User(user, groups), info)) == schema


def test_a_busy_level_borrows_what_the_others_lend():
    levels = {name: Level(name) for name in initial.LEVEL_SPECS}
    for name, level in levels.items():
        level.configure({"metadata": {}, "spec": initial.LEVEL_SPECS[name]}, 600 / 245, 600)
    share_out(levels.values())
    assert (levels["global-default"].nominal, levels["global-default"].lowest) == (49, 24)
    assert levels["catch-all"].queues.limit == 30
    levels["global-default"].queues.try_acquire(10_000)
    share_out(levels.values())
    assert levels["global-default"].queues.limit > 350
    assert all(level.queues.limit >= level.lowest for level in levels.values())
    assert abs(sum(level.queues.limit for level in levels.values()) - 602) <= 4


@pytest.mark.parametrize("limit", [4, 8, 12])
async def test_wide_requests_leave_a_seat_for_a_narrow_one(limit):
    queues = QueueSet()
    queues.configure(limit, Queuing(queues=128, hand_size=6, length_limit=50))
    first = queues.try_acquire(8)
    assert queues.try_acquire(8) is None
    wide = [asyncio.create_task(queues.wait("ada", 8, HOUR)) for _ in range(300)]
    await asyncio.sleep(0)
    with pytest.raises(RejectedError, match="queue-full"):
        await queues.wait("ada", 8, HOUR)
    queues.release(await queues.wait("bob", 1, 0), 0)
    queues.release(first, 1)
    for ticket in asyncio.as_completed(wide):
        queues.release(await ticket, 1)
    assert queues.try_acquire(15)
