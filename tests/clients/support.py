"""Runs the programs beside this file."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import program

HERE = Path(__file__).parent


def run(folder, name, *arguments, **variables):
    environment = {**os.environ, **{key: str(value) for key, value in variables.items()}}
    done = subprocess.run([program(name), *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def go_test(folder, **variables):
    assert run(folder, "gofmt", "-l", ".") == ""
    return run(folder, "go", "test", "-vet=all", "-count=1", "-timeout=5m", "-v", **variables)
