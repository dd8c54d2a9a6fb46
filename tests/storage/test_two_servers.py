import asyncio

from tests.support.etcd import running_etcd
from tests.support.serving import served
from tests.support.workloads import core

SERVICES = "/api/v1/namespaces/default/services"


async def test_two_servers_never_give_out_the_same_address_or_port(tmp_path):
    def create(api, number, expect=201):
        service = core("Service", f"s{number}", spec={"type": "NodePort", "ports": [{"port": 80}]})
        return api.post(SERVICES, service, expect=expect)

    with running_etcd(tmp_path) as etcd:
        settings = {"etcd": etcd.config(), "service_cluster_ip_range": "10.0.0.0/27"}
        async with served(**settings) as first, served(**settings) as second:
            made = await asyncio.gather(*(create((first, second)[number % 2], number) for number in range(29)))
            assert len({each["spec"]["clusterIP"] for each in made}) == 29
            assert len({each["spec"]["ports"][0]["nodePort"] for each in made}) == 29
            assert "full" in (await create(first, 29, expect=500))["message"]
            await first.delete(SERVICES + "/s1")
            assert (await create(second, 29))["spec"]["clusterIP"] == made[1]["spec"]["clusterIP"]
