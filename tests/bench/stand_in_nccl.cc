// A stand-in for libnccl.so.2, over the stand-in GPU driver. It computes the collectives through a
// shared file in TMPDIR. It starts a network plugin and logs as NCCL does, but sends nothing by it.
//
//   STAND_IN_NCCL_FAULT  what rank 1 does in an operation of 16 KiB or more: wrong, hang or crash
//   STAND_IN_NCCL_IN     the only operation in which it does so, such as all-gather
//   STAND_IN_NCCL_BEST   an all-reduce of that size by any other method, such as Tree/LL, is slow
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>

#include "gpu/stand_in.h"
#include "weft/abi/tuner.h"

extern "C" int cuCtxGetDevice(int* gpu);

namespace {

constexpr int cuda_error = 1, system_error = 2, invalid_usage = 5;
constexpr int uint32 = 3, bfloat16 = 9;
constexpr size_t slot_size = 32 << 20;
constexpr size_t header_size = 4096;

struct UniqueId {
  char name[128];
};

struct Comm {
  int rank = 0;
  int ranks = 1;
  char* shared = nullptr;  // a count of arrivals, each rank's host, and then a slot for each rank
  int barriers = 0;
  void* tuner_context = nullptr;

  char* slot(int owner) const { return shared + header_size + owner * slot_size; }
  char* mailbox(int from, int to) const { return slot(from) + slot_size / ranks * to; }

  void barrier() {
    const std::atomic_ref arrivals(*reinterpret_cast<int*>(shared));
    ++arrivals;
    for (++barriers; arrivals < barriers * ranks;) usleep(100);
  }
};

struct Receive {
  char* target;
  size_t bytes;
  int peer;
  Comm* comm;
};

std::vector<Receive> grouped_receives;
FILE* log_file = nullptr;
std::string network;
size_t host = 0;
const weft::abi::Tuner<3>* tuner = nullptr;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

char* contents(const void* pointer) { return static_cast<char*>(stand_in_contents(pointer)); }
size_t width_of(int type) { return type == bfloat16 ? 2 : type == uint32 ? 4 : 0; }

void write_log(weft::abi::LogLevel level, unsigned long, const char*, int, const char* pattern,
               ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(line, sizeof line, pattern, arguments);
  va_end(arguments);
  std::fprintf(log_file, "[0] NCCL %s %s\n", level == weft::abi::LogLevel::warn ? "WARN" : "INFO",
               line);
  std::fflush(log_file);
}

void info(const std::string& line) {
  write_log(weft::abi::LogLevel::info, 0, "", 0, "%s", line.c_str());
}

// Like NCCL, it reads its variables once, and takes Socket in place of a plugin that fails.
int start() {
  int gpu = 0;
  if (cuCtxGetDevice(&gpu) != 0) return cuda_error;
  if (log_file == nullptr) {
    log_file = std::fopen(variable("NCCL_DEBUG_FILE").c_str(), "w");
    void* plugin = dlopen(variable("NCCL_NET_PLUGIN").c_str(), RTLD_NOW | RTLD_LOCAL);
    const auto* table = static_cast<weft::abi::Net<8>*>(
        plugin != nullptr ? dlsym(plugin, "ncclNetPlugin_v8") : nullptr);
    const bool started = table != nullptr && table->init(write_log) == weft::abi::Result::success;
    network = started ? table->name : "Socket";
    host = std::hash<std::string>()(variable("NCCL_HOSTID"));
    if (started && variable("NCCL_TUNER_PLUGIN").empty()) {
      tuner = static_cast<weft::abi::Tuner<3>*>(dlsym(plugin, "ncclTunerPlugin_v3"));
    }
  }
  if (const std::string wanted = variable("NCCL_NET"); !wanted.empty() && wanted != network) {
    write_log(weft::abi::LogLevel::warn, 0, "", 0, "Error: network %s not found.", wanted.c_str());
    return invalid_usage;
  }
  info("Using network " + network);
  info("The environment has WEFT_CPUS=" + variable("WEFT_CPUS"));
  return 0;
}

// Left to itself, it takes Ring/Simple.
void choose_method(const Comm& comm, size_t bytes) {
  constexpr std::array names = {"Tree/LL", "", "Tree/Simple", "Ring/LL", "", "Ring/Simple"};
  std::array<float, names.size()> costs = {20, -1, 20, 20, -1, 10};
  int channels = 0;
  if (tuner != nullptr) {
    tuner->getCollInfo(comm.tuner_context, weft::abi::Collective::all_reduce, bytes, 1,
                       costs.data(), 2, 3, &channels);
  }
  const auto* least =
      std::ranges::min_element(costs, {}, [](float cost) { return cost < 0 ? 1e30 : cost; });
  const std::string method = names.at(least - costs.begin());
  const std::string best = variable("STAND_IN_NCCL_BEST");
  if (best.empty() || bytes < 16 << 10) return;
  info(std::to_string(bytes) + " Bytes -> " + method);
  if (method != best) usleep(100'000);
}

int finish(const Comm& comm, const char* op, char* output, size_t bytes) {
  const std::string fault = variable("STAND_IN_NCCL_FAULT");
  const std::string only = variable("STAND_IN_NCCL_IN");
  if (comm.rank != 1 || bytes < 16 << 10 || (!only.empty() && only != op)) return 0;
  if (fault == "wrong") output[bytes - 1] ^= 0x40;
  if (fault == "crash") raise(SIGKILL);
  while (fault == "hang") pause();
  return 0;
}

void add(char* sums, const char* terms, size_t count, int type) {
  const auto to_float = [](uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); };
  for (size_t i = 0; i < count; ++i) {
    if (type == uint32) {
      reinterpret_cast<uint32_t*>(sums)[i] += reinterpret_cast<const uint32_t*>(terms)[i];
      continue;
    }
    uint16_t& sum = reinterpret_cast<uint16_t*>(sums)[i];
    const float exact = to_float(sum) + to_float(reinterpret_cast<const uint16_t*>(terms)[i]);
    sum = (std::bit_cast<uint32_t>(exact) + 0x8000) >> 16;
  }
}

// Sums the part of every rank's input that is this rank's, of so many parts.
int reduce(const char* op, const void* input, void* output, size_t count, int type, int reduction,
           Comm& comm, int parts) {
  const size_t bytes = count * width_of(type);
  if (bytes == 0 || reduction != 0) return invalid_usage;
  std::memcpy(comm.slot(comm.rank), contents(input), bytes * parts);
  comm.barrier();
  std::memset(contents(output), 0, bytes);
  for (int rank = 0; rank < comm.ranks; ++rank) {
    add(contents(output), comm.slot(rank) + comm.rank % parts * bytes, count, type);
  }
  comm.barrier();
  return finish(comm, op, contents(output), bytes);
}

int open_shared(const UniqueId& id, int flags) {
  return open((variable("TMPDIR") + "/" + id.name).c_str(), O_RDWR | flags, 0600);
}

}  // namespace

STAND_IN_EXPORT const char* ncclGetErrorString(int result) {
  return result == invalid_usage ? "invalid usage" : "unhandled error";
}

STAND_IN_EXPORT int ncclGetVersion(int* version) {
  *version = 22809;
  return 0;
}

STAND_IN_EXPORT int ncclGetUniqueId(UniqueId* id) {
  std::memset(id, 0xfe, sizeof *id);
  std::snprintf(id->name, sizeof id->name, "nccl-%d", getpid());
  return close(open_shared(*id, O_CREAT | O_TRUNC)) == 0 ? 0 : system_error;
}

STAND_IN_EXPORT int ncclCommInitAll(Comm** comms, int /*count*/, const int* /*gpus*/) {
  static Comm alone;
  comms[0] = &alone;
  return start();
}

STAND_IN_EXPORT int ncclCommInitRank(Comm** comm, int ranks, UniqueId id, int rank) {
  if (const int result = start()) return result;
  const size_t size = header_size + ranks * slot_size;
  const int file = open_shared(id, 0);
  if (id.name[127] != '\xfe' || ftruncate(file, static_cast<off_t>(size)) != 0) return system_error;
  void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  *comm = new Comm{rank, ranks, static_cast<char*>(shared)};
  size_t* hosts = static_cast<size_t*>(shared) + 1;
  hosts[rank] = host;
  (*comm)->barrier();
  if (tuner != nullptr) {
    tuner->init(ranks, std::set(hosts, hosts + ranks).size(), write_log, &(*comm)->tuner_context);
  }
  int gpu = 0;
  cuCtxGetDevice(&gpu);
  info("rank " + std::to_string(rank) + " cudaDev " + std::to_string(gpu));
  info("Channel 00/0 : 0[0] -> 1[0] [send] via NET/" + network + "/0");
  return 0;
}

STAND_IN_EXPORT int ncclAllReduce(const void* input, void* output, size_t count, int type,
                                  int reduction, Comm* comm, void* /*stream*/) {
  choose_method(*comm, count * width_of(type));
  return reduce("all-reduce", input, output, count, type, reduction, *comm, 1);
}

STAND_IN_EXPORT int ncclReduceScatter(const void* input, void* output, size_t count, int type,
                                      int reduction, Comm* comm, void* /*stream*/) {
  return reduce("reduce-scatter", input, output, count, type, reduction, *comm, comm->ranks);
}

STAND_IN_EXPORT int ncclAllGather(const void* input, void* output, size_t count, int type,
                                  Comm* comm, void* /*stream*/) {
  const size_t bytes = count * width_of(type);
  std::memcpy(comm->slot(comm->rank), contents(input), bytes);
  comm->barrier();
  for (int rank = 0; rank < comm->ranks; ++rank) {
    std::memcpy(contents(output) + rank * bytes, comm->slot(rank), bytes);
  }
  comm->barrier();
  return finish(*comm, "all-gather", contents(output), bytes * comm->ranks);
}

// Every rank must be in the group, and receive something in it.
STAND_IN_EXPORT int ncclGroupStart() {
  grouped_receives.clear();
  return 0;
}

STAND_IN_EXPORT int ncclSend(const void* source, size_t count, int type, int peer, Comm* comm,
                             void* /*stream*/) {
  std::memcpy(comm->mailbox(comm->rank, peer), contents(source), count * width_of(type));
  return 0;
}

STAND_IN_EXPORT int ncclRecv(void* target, size_t count, int type, int peer, Comm* comm,
                             void* /*stream*/) {
  grouped_receives.push_back({contents(target), count * width_of(type), peer, comm});
  return 0;
}

STAND_IN_EXPORT int ncclGroupEnd() {
  const Receive last = grouped_receives.back();
  last.comm->barrier();
  for (const auto& [target, bytes, peer, comm] : grouped_receives) {
    std::memcpy(target, comm->mailbox(peer, comm->rank), bytes);
  }
  last.comm->barrier();
  return finish(*last.comm, "send-receive", last.target, last.bytes);
}
