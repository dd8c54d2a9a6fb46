"""The rows of the comparison: what each one sends, and how its answers are checked."""

from benchmarks import workload
from benchmarks.load import Load, deliver, fill
from benchmarks.workload import PODS, PROTOBUF
from tests.support.waiting import until

COUNT = 5000
WATCHERS = 200
ONE = f"{PODS}/pod-@POD@"
GET = Load("GET", ONE, 16)
LIST_ALL = Load("GET", PODS, 2)
LIST_BY_LABEL = Load("GET", f"{PODS}?labelSelector=app%3Dapp-@APP@", 16)
PATCH = Load("PATCH", ONE, 32, workload.LABEL_PATCH, {"Content-Type": "application/merge-patch+json"})
APPLY = Load(
    "PATCH", f"{ONE}?fieldManager=applier", 32, workload.LABEL_APPLY, {"Content-Type": "application/apply-patch+yaml"}
)
CREATE = Load("POST", PODS, 32, workload.POD)
CREATE_TOY = Load("POST", workload.TOYS, 32, workload.TOY)


def _size(server, path, **options):
    return len(server.http.get(path, **options).raise_for_status().content)


def _read(load, sample, items):
    """wrk checks each status. A sample is decoded, and the answers must average its size."""

    def row(server, seconds):
        answer = server.call("GET", sample)
        assert len(answer.get("items", [answer])) == items
        size = _size(server, sample, headers=load.headers)
        measured = load.run(server, seconds, pods=COUNT)
        assert measured["size"] > 0.95 * size, (measured, size)
        return measured

    return row


def _in_protobuf(load):
    return Load(load.method, load.path, load.connections, headers={"Accept": PROTOBUF})


def revision(server):
    return int(server.call("GET", PODS, params={"limit": 1})["metadata"]["resourceVersion"])


def _write(load):
    """Every request must have been a write of its own."""

    def row(server, seconds):
        before = revision(server)
        measured = load.run(server, seconds, pods=COUNT)
        assert revision(server) - before >= measured["operations"]
        return measured

    return row


def _fan_out(server, seconds):
    return deliver(server, [""] * WATCHERS, PATCH, seconds, pods=COUNT, copies=WATCHERS)


def _node_watchers(server, seconds):
    queries = [f"fieldSelector=spec.nodeName%3Dnode-{number}" for number in range(workload.NODES)]
    return deliver(server, queries, PATCH, seconds, pods=COUNT, copies=1)


def define_toys(server):
    server.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=workload.TOY_DEFINITION)
    broken = {**workload.TOY, "metadata": {"name": "broken"}, "spec": {**workload.TOY["spec"], "min": 10}}
    until(lambda: "failed rule" in server.http.post(workload.TOYS, json=broken).text)
    # For five seconds after a CRD is established, kube-apiserver delays each create by two.
    valid = {**broken, "spec": {"min": 1, "max": 2, "colour": "c", "parts": []}}
    until(lambda: server.http.post(workload.TOYS, json=valid, params={"dryRun": "All"}).elapsed.total_seconds() < 1)


def _custom_resource(server, seconds):
    define_toys(server)
    return _write(CREATE_TOY)(server, seconds)


def prepare(server, pods=COUNT):
    """Returns the megabytes that the server then holds."""
    fill(server, PODS, workload.POD, 0, pods)
    assert len(server.call("GET", PODS)["items"]) == pods
    return server.megabytes()


_BY_LABEL = f"{PODS}?labelSelector=app%3Dapp-7"
# In the order in which they run: those that add objects come last.
ROWS = {
    "Consistent GET": _read(GET, f"{PODS}/pod-2500", 1),
    "LIST of all 5,000": _read(LIST_ALL, PODS, COUNT),
    "LIST by label, 50 of 5,000": _read(LIST_BY_LABEL, _BY_LABEL, COUNT // workload.APPS),
    "LIST of all, protobuf": _read(_in_protobuf(LIST_ALL), PODS, COUNT),
    "Consistent GET, protobuf": _read(_in_protobuf(GET), f"{PODS}/pod-2500", 1),
    "Merge patch of a label": _write(PATCH),
    "Events to 200 watchers": _fan_out,
    "Server-side apply of a label": _write(APPLY),
    "Events to 5,000 node watchers": _node_watchers,
    "Create": _write(CREATE),
    "Create a custom resource with CEL": _custom_resource,
}
