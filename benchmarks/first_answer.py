"""python -m benchmarks.first_answer: the seconds from nothing to the first answer of a two-tier busybox app.

Each side starts a cluster of three nodes, and then takes the same steps with kubectl. The front pod asks the back pod
through a Service, by its name, so the answer needs DNS and the Service proxy too. It needs `busybox` and `kubectl`.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.sources import CHECKOUT
from tests.support.programs import program

ANSWER = "the answer is 42"
_PATIENCE_SECONDS = 300
_POLL_SECONDS = 0.05
_SERVE = "exec busybox httpd -f -p 8080 -h /tmp"
# The front tier has a page only once the back tier has answered it.
_SCRIPTS = {
    "back": f"echo $((6 * 7)) >/tmp/index.html; {_SERVE}",
    "front": "until n=$(busybox timeout 1 busybox wget -qO- http://back/); do busybox sleep 0.05; done; "
    f"echo the answer is $n >/tmp/index.html; {_SERVE}",
}


def manifests(image):
    items = []
    for name, script in _SCRIPTS.items():
        labels = {"app": name}
        pod = {"containers": [{"name": name, "image": image, "args": ["sh", "-c", script]}]}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        ports = [{"port": 80, "targetPort": 8080}]
        named = {"metadata": {"name": name}}
        items.append({"apiVersion": "v1", "kind": "Service", **named, "spec": {"selector": labels, "ports": ports}})
        items.append({"apiVersion": "apps/v1", "kind": "Deployment", **named, "spec": spec})
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


@contextmanager
def cluster(command):
    """The command keeps a cluster up until it gets SIGTERM, and prints a line with "ready" once that can be used."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            assert any("ready" in line for line in process.stdout), Path(log.name).read_text()
            yield
        finally:
            process.terminate()


def seconds_to_answer(command, kubectl, image):
    """Until the cluster was ready, and until the answer came. Stopping the cluster is not timed."""
    began = time.perf_counter()
    with cluster(command):
        ready = time.perf_counter() - began
        create = [*kubectl, "create", "--validate=false", "-f", "-"]
        subprocess.run(create, input=manifests(image), text=True, check=True, stdout=subprocess.DEVNULL)
        ask = [*kubectl, "get", "--raw", "/api/v1/namespaces/default/services/front:80/proxy/"]
        while ANSWER not in (done := subprocess.run(ask, capture_output=True, text=True)).stdout:
            assert time.perf_counter() - began < _PATIENCE_SECONDS, done.stderr
            time.sleep(_POLL_SECONDS)
        return ready, time.perf_counter() - began


def ours(folder, options):
    (folder / "images.json").write_text(json.dumps({options.image: {}}))
    kubeconfig = f"--kubeconfig={folder}/kubeconfig"
    serve = [sys.executable, "-m", "apiserver", "serve", "--port=0", "--full-cluster", f"--images={folder}/images.json"]
    kubectl = [program("kubectl"), kubeconfig, f"--cache-dir={folder}/cache"]
    return seconds_to_answer([*serve, kubeconfig], kubectl, options.image)


def real(folder, options):
    def words(command):
        return [word.replace("{}", str(folder / "cluster")) for word in shlex.split(command)]

    # So that other users can reach it. A real node's programs may run as one.
    folder.chmod(0o755)
    kubectl = [*words(options.real_kubectl), f"--cache-dir={folder}/cache"]
    return seconds_to_answer(words(options.real_cluster), kubectl, options.image)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_answer", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--image", default="busybox", help="one that the real nodes have already")
    parser.add_argument("--real-cluster", metavar="COMMAND", help=f"{cluster.__doc__} {{}} is a new folder's path.")
    parser.add_argument("--real-kubectl", metavar="COMMAND", help="kubectl for that cluster, with the same {}")
    options = parser.parse_args()
    if bool(options.real_cluster) != bool(options.real_kubectl):
        parser.error("--real-cluster and --real-kubectl go together")
    os.environ["PATH"] += os.pathsep + str(Path(program("busybox")).parent)
    CHECKOUT.prepare()
    results = {side: [] for side in ([ours, real] if options.real_cluster else [ours])}
    for round_ in range(1, options.rounds + 1):
        for side, runs in results.items():
            with tempfile.TemporaryDirectory() as folder:
                ready, answered = side(Path(folder), options)
            runs.append(answered)
            print(
                f"round {round_}, {side.__name__}: ready at {ready:.2f} s, answer at {answered:.2f} s", file=sys.stderr
            )
    print(f"here: {median(results[ours]):.2f} s")
    if real in results:
        ratio = median(results[real]) / median(results[ours])
        print(f"a real cluster: {median(results[real]):.2f} s, which is {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
