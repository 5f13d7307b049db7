"""Run code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_python(code, **variables):
    """Give what the code prints. It can import the helpers beside this file."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
