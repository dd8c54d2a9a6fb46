from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/{ns}"
ACCOUNTS = "/api/v1/namespaces/{ns}/serviceaccounts"
AS_USER = {"Impersonate-User": "someone"}


def role(name, **rule):
    return {"metadata": {"name": name}, "rules": [{"apiGroups": [""], **rule}]}


def binding(name, kind="Role", user="someone"):
    return {
        "metadata": {"name": name},
        "roleRef": {"kind": kind, "name": name},
        "subjects": [{"kind": "User", "name": user}],
    }


async def grant(api, name, **rule):
    async def is_granted():
        asked = {"namespace": api.ns, "group": rule.get("apiGroups", [""])[0], "verb": rule["verbs"][0]}
        resource, _, subresource = rule["resources"][0].partition("/")
        asked |= {"resource": resource, "subresource": subresource, "name": rule.get("resourceNames", [""])[0]}
        review = {"spec": {"user": "someone", "resourceAttributes": asked}}
        return (await api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review))["status"]["allowed"]

    await api.post(RBAC + "/roles", role(name, **rule))
    await api.post(RBAC + "/rolebindings", binding(name))
    await eventually(is_granted)


async def test_a_refusal_says_who_lacked_what(api):
    assert (await api.get(PODS, headers=AS_USER, expect=403))["message"] == api.fill(
        'pods is forbidden: User "someone" cannot list resource "pods" in API group "" in the namespace "{ns}"'
    )


async def test_a_role_covers_only_its_names_subresources_and_namespace(api):
    await api.post(PODS, pod("a"))
    await api.post(CONFIGMAPS, configmap("a"))
    await grant(api, "one", resources=["configmaps"], resourceNames=["a"], verbs=["get", "list"])
    await grant(api, "status", resources=["pods/status"], verbs=["get"])
    for path in (CONFIGMAPS + "/a", CONFIGMAPS + "?fieldSelector=metadata.name=a", PODS + "/a/status"):
        await api.get(path, headers=AS_USER)
    for path in (CONFIGMAPS + "/b", CONFIGMAPS, PODS + "/a", "/api/v1/namespaces/default/configmaps/a"):
        await api.get(path, headers=AS_USER, expect=403)


async def test_nobody_grants_more_than_they_have(api):
    await grant(
        api, "grant", apiGroups=["rbac.authorization.k8s.io"], resources=["roles", "rolebindings"], verbs=["create"]
    )
    await grant(api, "read", resources=["pods"], verbs=["get"])
    await api.post(RBAC + "/roles", role("same", resources=["pods"], verbs=["get"]), headers=AS_USER)
    await api.post(RBAC + "/roles", role("more", resources=["secrets"], verbs=["get"]), headers=AS_USER, expect=403)
    await api.post(RBAC + "/rolebindings", binding("cluster-admin", "ClusterRole"), headers=AS_USER, expect=403)
    await grant(api, "bind", apiGroups=["rbac.authorization.k8s.io"], resources=["clusterroles"], verbs=["bind"])
    await api.post(RBAC + "/rolebindings", binding("cluster-admin", "ClusterRole"), headers=AS_USER)


async def test_a_token_stands_for_its_account_and_dies_with_its_bound_object(api):
    async def review(**spec):
        return (await api.post("/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token, **spec}}))[
            "status"
        ]

    async def is_refused():
        return not (await review()).get("authenticated")

    await api.post(ACCOUNTS, {"metadata": {"name": "robot"}})
    await api.post(PODS, pod("a", serviceAccountName="robot"))
    bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "a"}}
    token = (await api.post(ACCOUNTS + "/robot/token", {"spec": bound}))["status"]["token"]
    caller = {"Authorization": f"Bearer {token}"}
    who = await api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, headers=caller)
    assert who["status"]["userInfo"]["username"] == api.fill("system:serviceaccount:{ns}:robot")
    assert not (await review(audiences=["elsewhere"])).get("authenticated")
    await api.get(PODS, headers={**caller, **AS_USER}, expect=403)
    await api.get(PODS, headers={"Authorization": f"Bearer {token[:-4]}AAAA"}, expect=401)
    await api.delete(PODS + "/a")
    await eventually(is_refused)
