// NCCL or RCCL, loaded at run time. The calls are declared here, so that no SDK is needed.
#pragma once

#include <cstddef>
#include <string>

namespace weft::bench {

// The first of these that exists: the copy of a PyTorch that is installed beside this program, the
// dynamic loader's choice, and the copy of the PyTorch that `python3` would import. Throws if none
// does.
std::string find_nccl();

// "2.28.9" for 22809.
std::string version_text(int code);

// It stays loaded until the process ends.
class Nccl {
 public:
  struct UniqueId {
    unsigned char bytes[128];
  };
  static constexpr int uint32 = 3, bfloat16 = 9;  // of ncclDataType_t
  static constexpr int sum = 0;                   // of ncclRedOp_t

  explicit Nccl(const std::string& file);

  // Throws unless `result` is success.
  void check(int result) const;
  std::string version() const;
  // Throws if this NCCL lacks the function.
  void* find(const char* name) const;

 private:
  template <class... Parameters>
  struct Call {
    const Nccl* nccl;
    const char* name;
    void* address = nccl->find(name);

    void operator()(Parameters... arguments) const {
      nccl->check(reinterpret_cast<int (*)(Parameters...)>(address)(arguments...));
    }
  };

  void* library_;

 public:
  Nccl(const Nccl&) = delete;

  // Each throws if it fails. Communicators and streams are pointers.
  const Call<int*> get_version{this, "ncclGetVersion"};
  const Call<UniqueId*> get_unique_id{this, "ncclGetUniqueId"};
  // (communicators, count, GPUs)
  const Call<void**, int, const int*> init_all{this, "ncclCommInitAll"};
  // (communicator, ranks, id, rank)
  const Call<void**, int, UniqueId, int> init_rank{this, "ncclCommInitRank"};
  const Call<> group_start{this, "ncclGroupStart"};
  const Call<> group_end{this, "ncclGroupEnd"};
  // (input, output, count, type, reduction if any, communicator, stream)
  const Call<const void*, void*, size_t, int, int, void*, void*> all_reduce{this, "ncclAllReduce"};
  const Call<const void*, void*, size_t, int, int, void*, void*> reduce_scatter{
      this, "ncclReduceScatter"};
  const Call<const void*, void*, size_t, int, void*, void*> all_gather{this, "ncclAllGather"};
  // (buffer, count, type, peer, communicator, stream)
  const Call<const void*, size_t, int, int, void*, void*> send{this, "ncclSend"};
  const Call<void*, size_t, int, int, void*, void*> receive{this, "ncclRecv"};
};

}  // namespace weft::bench
