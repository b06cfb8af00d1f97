# Packs the portable build. packaging/build gives weft_version and weft_tree.

# It is already stripped, perhaps for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# What RHEL 8 can read.
%global _binary_payload w6.xzdio
%global __provides_exclude_from ^/usr/lib64/
# The two halves of the libfabric inside need each other.
%global __requires_exclude ^lib(fabric-tcp|weft-fabric)[.]so

Name: weft
Version: %{weft_version}
Release: 1
Summary: Network plugin for NCCL and RCCL on libfabric
# rpm demands this field. The notices of the libraries inside are in /usr/share/doc/weft/notices.
License: NOASSERTION
Suggests: libfabric >= 1.17

%description
Weft carries the traffic of NCCL and RCCL over EFA, Slingshot, Omni-Path,
RoCE or plain Ethernet. It is installed under the names that they look for by
default, so they use it with no further setting.

%install
mkdir -p %{buildroot}/usr
cp -a %{weft_tree}/. %{buildroot}/usr
mv %{buildroot}/usr/lib %{buildroot}/usr/lib64
(cd %{buildroot} && find usr ! -type d -printf '/%%p\n' -o -path '*/weft*' -printf '%%%%dir /%%p\n') >files

%files -f files
