"""Weft's recipe for Spack. docs/installing.md says how to use it."""

from spack.package import depends_on, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Weft(AutotoolsPackage):  # type: ignore[misc]
    """A network plugin for NCCL and RCCL on libfabric."""

    # There is no public release to download: `spack dev-build` takes the sources from a checkout.
    version("0.3.0")

    variant("compat_links", default=True, description="Install libnccl-net.so and the other names")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11")
    depends_on("fmt@9:10")
    depends_on("nlohmann-json")
    depends_on("hwloc@2.1:")
    depends_on("libevent@2.1:")
    depends_on("openssl@1.1.1:")
    depends_on("zstd@1.4:")
    # Weft loads it at run time, and finds it by the run path that a link dependency gives.
    depends_on("libfabric@1.17:")

    def configure_args(self) -> list[str]:
        links = "enable" if self.spec.satisfies("+compat_links") else "disable"
        return ["--without-cuda", f"--{links}-compat-links"]
