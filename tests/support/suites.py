"""Runs a suite of a user's, in a pytest of its own."""

import os
import subprocess
import sys


def run_pytest(folder, *options, stdin=""):
    """Returns what it printed."""
    # Neither of these leads anywhere: a test that used them would fail.
    environment = {**os.environ, "KUBECONFIG": str(folder / "absent"), "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    command = [sys.executable, "-m", "pytest", "-q", *map(str, options)]
    done = subprocess.run(
        command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True, timeout=170
    )
    return done.stdout + done.stderr


def run_suite(folder, source, *options, **more):
    (folder / "test_suite.py").write_text(source)
    return run_pytest(folder, "-p", "no:asyncio", *options, **more)
