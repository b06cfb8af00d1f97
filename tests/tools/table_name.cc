// usage: table-name FILE
// Loads a plugin as NCCL does. For each table version it prints the name that NCCL would compare
// with NCCL_NET, and it fails unless the newest one starts and has a device.
#include <cstdio>

#include "tools/net_table.h"

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  weft::NetTable table(argv[1]);
  for (int version = weft::abi::oldest_net; version <= weft::abi::newest_net; ++version) {
    std::puts(weft::NetTable(argv[1], version).name().c_str());
  }
  weft::NetContext context;
  int devices = 0;
  if (table.init(context) != weft::Status::success) return 1;
  table.devices(devices);
  table.finalize(context);
  return devices > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
