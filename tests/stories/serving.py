"""Our side of the stories: a whole cluster with the process runtime, as a program of its own."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def our_cluster(folder, program=None):
    """Gives its kubeconfig. `program` may be another release's `apiserver`."""
    kubeconfig = folder / "kubeconfig"
    command = [program] if program else [sys.executable, "-m", "apiserver"]
    flags = ["--port=0", f"--kubeconfig={kubeconfig}", "--nodes=3", "--controllers=all", "--runtime=process"]
    with subprocess.Popen([*command, "serve", *flags], stdout=subprocess.PIPE) as server:
        try:
            assert b"ready" in server.stdout.readline(), "the server did not start"
            yield kubeconfig
        finally:
            server.terminate()
