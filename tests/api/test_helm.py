import asyncio
import subprocess

from tests.support.objects import names
from tests.support.programs import program

DEPLOYMENTS = "/apis/apps/v1/namespaces/{ns}/deployments"


async def test_a_chart_is_installed_upgraded_rolled_back_and_uninstalled(api, tmp_path):
    async def helm(*arguments):
        command = [program("helm"), "--kubeconfig", api.kubeconfig, "--namespace", api.ns, *arguments]
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=tmp_path,
            env={"HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def deployed():
        replicas = [each["spec"]["replicas"] for each in (await api.get(DEPLOYMENTS))["items"]]
        return replicas, names(await api.get("/apis/networking.k8s.io/v1/namespaces/{ns}/ingresses"))

    await helm("create", "web")
    await helm("install", "web", "./web")
    assert await deployed() == ([1], [])
    await helm("upgrade", "web", "./web", "--set", "replicaCount=3,ingress.enabled=true")
    assert await deployed() == ([3], ["web"])
    await helm("rollback", "web", "1")
    assert await deployed() == ([1], [])
    assert "Rollback to 1" in await helm("history", "web")
    await helm("uninstall", "web")
    assert await deployed() == ([], [])
    for plural in ("services", "secrets"):
        assert names(await api.get("/api/v1/namespaces/{ns}/" + plural)) == []
