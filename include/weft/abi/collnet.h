// NCCL's CollNet tables, versions 11 and 12, through which a network reduces for NCCL. A plugin
// exports version N as `ncclCollNetPlugin_vN`, beside its network table.
#pragma once

#include "weft/abi/net.h"

namespace weft::abi {

enum class DataType : int {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
};

// NCCL hands an average to the network as a sum.
enum class Operator : int { sum, product, maximum, minimum };

template <int V>
struct CollNet {
  const char* name;
  // (context out, communicator id, logger)
  Call<void**, uint64_t, Logger> init;
  Call<int*> devices;
  Call<int, Properties<V>*> getProperties;
  // (context, device, handle out, listener out)
  Call<void*, int, void*, void**> listen;
  // (one handle for each host, hosts, this host's number, listener, group out)
  Call<void**, int, int, void*, void**> connect;
  // (type, operator, supported out)
  Call<DataType, Operator, int*> reduceSupport;
  // (group, data, size, type, region out)
  Call<void*, void*, size_t, int, void**> regMr;
  // (group, data, size, type, offset, descriptor, region out)
  Call<void*, void*, size_t, int, uint64_t, int, void**> regMrDmaBuf;
  // (group, region)
  Call<void*, void*> deregMr;
  // (group, input, output, count, type, operator, input's region, output's region, request out)
  Call<void*, void*, void*, size_t, DataType, Operator, void*, void*, void**> iallreduce;
  // NCCL does these two itself where they are null.
  void (*iallgather)();
  void (*ireducescatter)();
  // (group, data, size, region, request out)
  Call<void*, void*, int, void*, void**> iflush;
  // (request, done out, size out)
  Call<void*, int*, int*> test;
  Call<void*> closeColl;
  Call<void*> closeListen;
  Call<int*, VDeviceProps<V>*> makeVDevice;
  Call<void*> finalize;
};

// The layout on 64-bit Linux.
static_assert(sizeof(CollNet<11>) == 152 && offsetof(CollNet<11>, iallreduce) == 80);
static_assert(sizeof(CollNet<12>) == 152 && offsetof(CollNet<12>, makeVDevice) == 136);

}  // namespace weft::abi
