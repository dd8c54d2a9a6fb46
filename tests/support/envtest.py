"""The folder of `apiserver envtest`."""

import os
import subprocess
import sys


def write_assets(folder, *flags, **variables):
    command = [sys.executable, "-m", "apiserver", "envtest", folder, *flags]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
