"""usage: make_wheel.py TREE VERSION ARCH

Packs the portable build as a wheel, in the working directory.
"""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path

METADATA = """\
Metadata-Version: 2.1
Name: weft
Version: {version}
Summary: Network plugin for NCCL and RCCL on libfabric
Requires-Python: >=3.6
Classifier: Private :: Do Not Upload
"""

WHEEL = """\
Wheel-Version: 1.0
Generator: weft
Root-Is-Purelib: false
Tag: {tag}
"""

ENTRY_POINTS = """\
[console_scripts]
weft = weft.command:main
weft-nccl-bench = weft.command:nccl_bench
"""


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def make_wheel(tree: Path, version: str, arch: str) -> None:
    tag = f"py3-none-manylinux_2_28_{arch}"
    info = f"weft-{version}.dist-info"
    # A wheel cannot hold links. `weft run` needs none of the plugin's other names.
    paths = [path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink()]
    files = {f"weft/{path.relative_to(tree)}": path.read_bytes() for path in paths}
    files["weft/__init__.py"] = b""
    files["weft/command.py"] = Path(__file__).with_name("command.py").read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    files[f"{info}/entry_points.txt"] = ENTRY_POINTS.encode()
    record = "".join(record_line(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    with zipfile.ZipFile(f"weft-{version}-{tag}.whl", "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.startswith("weft/bin/") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    make_wheel(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
