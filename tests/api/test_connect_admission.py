import pytest

from tests.support.objects import PODS, pod
from tests.support.waiting import eventually

ADMISSION = "/apis/admissionregistration.k8s.io/v1"


@pytest.mark.parametrize(
    ("path", "query", "options"),
    [
        ("exec", {"command": "ls", "stdout": "1"}, "object.command == ['ls'] && object.stdout && !has(object.tty)"),
        ("attach", {"container": "app"}, "object.kind == 'PodAttachOptions' && object.container == 'app'"),
        ("portforward", {"ports": "80,81"}, "object.ports == [80, 81]"),
        ("proxy/a/b", {}, "object.path == '/a/b'"),
    ],
    ids=["exec", "attach", "portforward", "proxy"],
)
async def test_a_policy_sees_the_options_of_a_connect(api, path, query, options):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": ["pods/*"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": "{ns}"}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": f"!({options})", "message": "not that", "reason": "Forbidden"}],
    }
    binding = {"policyName": "{ns}", "validationActions": ["Deny"]}
    await api.post(PODS, pod("web"))
    await api.post(ADMISSION + "/validatingadmissionpolicies", {"metadata": {"name": "{ns}"}, "spec": policy})
    await api.post(ADMISSION + "/validatingadmissionpolicybindings", {"metadata": {"name": "{ns}"}, "spec": binding})

    async def is_denied():
        answer = await api.http.post(api.fill(f"{PODS}/web/{path}"), params=query)
        return answer.status_code == 403 and answer.json()["message"].endswith("not that")

    await eventually(is_denied)
