"""The hooks by which pip builds a wheel from a checkout (PEP 517)."""

import os
import shutil
import subprocess
import sys
import tempfile
from typing import BinaryIO, Optional


class UnsupportedOperation(Exception):
    """Tells the caller to build the wheel straight from the checkout."""


def open_progress() -> Optional[BinaryIO]:
    """Opens what the user is watching. pip hides a backend's output, so that is pip's own."""
    for path in (f"/proc/{os.getppid()}/fd/2", "/dev/tty"):
        # In a file, pip would write over our lines.
        if os.path.exists(path) and not os.path.isfile(path):
            try:
                return open(os.open(path, os.O_WRONLY | os.O_NOCTTY), "wb", buffering=0)
            except OSError:
                continue
    return None


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's PYTHONPATH hides the installed modules, which conda needs.
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": ""}
    progress = open_progress()
    if progress and progress.isatty():
        progress.write(b"\n")  # ends the line of pip's spinner
    with tempfile.TemporaryDirectory() as output:
        command = ["packaging/build", "--output", output, "wheel"]
        status = subprocess.call(command, env=environment, stdout=progress)
        if status != 0:
            sys.exit(status)
        (wheel,) = os.listdir(output)
        shutil.move(os.path.join(output, wheel), os.path.join(wheel_directory, wheel))
    return wheel


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("`make dist` makes Weft's source release")
