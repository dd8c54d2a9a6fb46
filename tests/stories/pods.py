"""Stories of one pod, with init containers, sidecars, hooks, probes and crashes. Each comes to rest by itself."""

from tests.stories.story import IMAGES, Step, Story

# Longer than any container here runs without a change to show for it.
_QUIET_SECONDS = 9
_SERVE = "sleep 600 & wait"
_WORK = "sleep 5"
# What a container does at SIGTERM. The last one waits to be killed.
_WAYS_TO_STOP = ("exit 0", "exit 0", "sleep 2; exit 3", "")


def _shell(script):
    return ["sh", "-c", script]


def _container(name, script, stop="exit 0", **fields):
    """The script finds in $run which run of the container this is, from 1. Each adds a line to /state/NAME."""
    counting = f"trap '{stop}' TERM; echo >> /state/{name}; run=`wc -l < /state/{name}`; "
    mounts = [{"name": "state", "mountPath": "/state"}]
    return {"name": name, "image": IMAGES[0], "command": _shell(counting + script), "volumeMounts": mounts, **fields}


def _crashing(times, code, afterwards):
    return f"if [ $run -le {times} ]; then {_WORK}; exit {code}; fi; {afterwards}"


def _probe(script, **fields):
    return {"exec": {"command": _shell(script)}, "periodSeconds": 2, "timeoutSeconds": 10, **fields}


def _hook(name, script):
    return {"lifecycle": {name: {"exec": {"command": _shell(script)}}}}


def _fails_once(mark):
    return f"[ -e /state/{mark} ] || {{ touch /state/{mark}; exit 1; }}"


def _trait(source, name):
    """One probe or hook for a container that keeps running."""
    is_restarted = f"[ `wc -l < /state/{name}` -gt 1 ]"
    return source.choice(
        [
            _hook("postStart", "sleep 3"),
            _hook("postStart", f"sleep 2; {_fails_once(f'{name}-hook')}"),
            _hook("preStop", "sleep 2"),
            _hook("preStop", "exit 1"),
            {"lifecycle": {"preStop": {"sleep": {"seconds": 2}}}},
            {"readinessProbe": _probe("true", initialDelaySeconds=3)},
            {"readinessProbe": _probe("false", initialDelaySeconds=3, periodSeconds=20)},
            {"readinessProbe": {"tcpSocket": {"port": 81}, "initialDelaySeconds": 3, "periodSeconds": 20}},
            {"livenessProbe": _probe(is_restarted, initialDelaySeconds=4, failureThreshold=1)},
            {"startupProbe": _probe("true", initialDelaySeconds=3)},
            {"startupProbe": _probe(is_restarted, initialDelaySeconds=3, failureThreshold=1)},
        ]
    )


def _init_container(source):
    return _container("init", source.choice([_WORK, _WORK, _crashing(1, 2, _WORK)]))


def _sidecar(source):
    trait = _trait(source, "sidecar") if source.random() < 0.6 else {}
    return _container("sidecar", _SERVE, source.choice(_WAYS_TO_STOP), restartPolicy="Always", **trait)


def _main_container(source, name, restart_policy):
    stop = source.choice(_WAYS_TO_STOP)
    life = source.choice(["serves", "serves", "crashes", "ends"])
    if life == "serves":
        return _container(name, _SERVE, stop, **_trait(source, name))
    afterwards = _SERVE if restart_policy == "Always" else _WORK
    if life == "crashes":
        return _container(name, _crashing(source.choice([1, 2]), source.choice([1, 42]), afterwards), stop)
    return _container(name, _crashing(1, 0, afterwards), stop)


def pod_story(name, source):
    restart_policy = source.choice(["Always", "Always", "OnFailure", "Never"])
    first = [make(source) for make in (_init_container, _sidecar) if source.random() < 0.4]
    source.shuffle(first)
    names = ["app", "second"][: source.choice([1, 1, 2])]
    spec = {
        "restartPolicy": restart_policy,
        "terminationGracePeriodSeconds": 5,
        "automountServiceAccountToken": False,
        "initContainers": first,
        "containers": [_main_container(source, each, restart_policy) for each in names],
        "volumes": [{"name": "state", "emptyDir": {}}],
    }
    new_image = {"spec": {"containers": [{"name": "app", "image": IMAGES[1]}]}}
    changes = source.choice([[], [], [new_image], [{"spec": {"activeDeadlineSeconds": 1}}]])
    steps = [Step("create", None, _QUIET_SECONDS), *(Step("patch", each, _QUIET_SECONDS) for each in changes)]
    steps.append(Step(source.choice(["delete", "delete", "evict"])))
    return Story(name, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": spec}, steps)
