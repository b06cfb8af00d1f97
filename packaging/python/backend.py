"""The hooks by which pip builds a wheel from a checkout (PEP 517)."""

import os
import shutil
import subprocess
import sys
import tempfile


class UnsupportedOperation(Exception):
    """Tells the caller to build the wheel straight from the checkout."""


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's PYTHONPATH hides the installed modules, which conda needs.
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": ""}
    with tempfile.TemporaryDirectory() as output:
        command = ["packaging/build", "--output", output, "wheel"]
        status = subprocess.call(command, env=environment)
        if status != 0:
            sys.exit(status)
        (wheel,) = os.listdir(output)
        shutil.move(os.path.join(output, wheel), os.path.join(wheel_directory, wheel))
    return wheel


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("`make dist` makes Weft's source release")
