from tests.support.api import causes
from tests.support.workloads import core, job, workload

APPS, SERVICES = "/apis/apps/v1/namespaces/{ns}", "/api/v1/namespaces/{ns}/services"


def service(name, **spec):
    return core("Service", name, spec={"ports": [{"port": 80}], **spec})


async def test_a_deployment_has_defaults_a_generation_a_scale_and_a_fixed_selector(api):
    created = await api.post(APPS + "/deployments", workload("Deployment"))
    assert created["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": "25%", "maxUnavailable": "25%"}
    await api.patch(APPS + "/deployments/web/scale", {"spec": {"replicas": 3}}, fieldManager="scaler")
    scaled = await api.get(APPS + "/deployments/web")
    assert (scaled["spec"]["replicas"], scaled["metadata"]["generation"]) == (3, 2)
    assert ["time" in each for each in scaled["metadata"]["managedFields"] if each["manager"] == "scaler"] == [False]
    moved = {"spec": {"selector": {"matchLabels": {"app": "other"}}}}
    assert causes(await api.patch(APPS + "/deployments/web", moved, expect=422))["spec.selector"] == "Invalid"


async def test_a_job_selects_its_pods_by_its_uid(api):
    created = await api.post("/apis/batch/v1/namespaces/{ns}/jobs", job())
    assert created["spec"]["selector"]["matchLabels"] == {
        "batch.kubernetes.io/controller-uid": created["metadata"]["uid"]
    }


async def test_an_address_and_a_node_port_belong_to_one_service_at_a_time(api):
    first = (await api.post(SERVICES, service("a", type="NodePort")))["spec"]
    same_port = service("b", type="NodePort", ports=first["ports"])
    same_address = service("c", clusterIP=first["clusterIP"])
    assert causes(await api.post(SERVICES, same_port, expect=422)) == {"spec.ports[0].nodePort": "Invalid"}
    assert causes(await api.post(SERVICES, same_address, expect=422)) == {"spec.clusterIPs": "Invalid"}
    await api.delete(SERVICES + "/a")
    await api.post(SERVICES, same_port)
    await api.post(SERVICES, same_address)


async def test_an_event_is_one_object_in_both_groups(api):
    events = "/apis/events.k8s.io/v1/namespaces/{ns}/events"
    event = {"metadata": {"name": "a"}, "involvedObject": {"namespace": "{ns}", "name": "web"}, "message": "hello"}
    await api.post("/api/v1/namespaces/{ns}/events", event)
    assert (await api.get(events + "/a"))["note"] == "hello"
    assert "group" not in (await api.patch(events + "/a", {"note": "changed"}, expect=422))["details"]
