// Without nvcc the host's compiler builds this file, which then only says what is missing.
#include "dispatch.h"

#include <stdexcept>

#if defined(__CUDACC__) && __has_include(<nccl_device/gin.h>)
#include <nccl_device.h>

namespace weft::bench {
namespace {

constexpr size_t token_count = 7168 / sizeof(uint32_t);  // a hidden size of 7168, in FP8
constexpr int experts = 256;
constexpr int contexts = 4;  // a block uses each
constexpr int threads = 256;

void check_cuda(cudaError_t result) {
  if (result == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

// A place in a registered window.
struct Buffer {
  uint32_t* data = nullptr;
  ncclWindow_t window = nullptr;
  size_t first = 0;

  __device__ size_t offset(size_t element) const { return (first + element) * sizeof(uint32_t); }
};

// A signal shows after the earlier puts of its context, so each context has tokens and experts of
// its own. There is a signal for each source rank and local expert.
__global__ void dispatch(ncclDevComm comm, Buffer input, Buffer output, size_t count,
                         uint64_t round) {
  const ncclGin gin(comm, blockIdx.x);
  const ncclTeam world = ncclTeamWorld(comm);
  const size_t own = comm.rank * count;
  const size_t tokens = (count + token_count - 1) / token_count;
  const int local_experts = experts / comm.nRanks;
  const int first = threadIdx.x * contexts + blockIdx.x;
  constexpr int step = threads * contexts;

  for (size_t i = first; i < tokens * comm.nRanks; i += step) {
    const int peer = i / tokens;
    const size_t at = i % tokens * token_count;
    if (peer == comm.rank) continue;
    gin.put(world, peer, output.window, output.offset(own + at), input.window,
            input.offset(peer * count + at),
            (count - at < token_count ? count - at : token_count) * sizeof(uint32_t));
  }
  __syncthreads();
  for (int peer = 0; peer < comm.nRanks; ++peer) {
    if (peer == comm.rank || first >= local_experts) continue;
    gin.signal(world, peer, ncclGin_SignalInc{ncclGinSignal_t(comm.rank * local_experts + first)});
  }

  for (size_t i = blockIdx.x * threads + threadIdx.x; i < count; i += step) {
    output.data[output.first + own + i] = input.data[input.first + own + i];
  }
  for (int peer = 0; peer < comm.nRanks; ++peer) {
    if (peer == comm.rank || first >= local_experts) continue;
    gin.waitSignal(ncclCoopThread(), peer * local_experts + first, round);
  }
  gin.flush(ncclCoopCta());
}

#define FIND(name) reinterpret_cast<decltype(&::name)>(nccl.find(#name))

// A rank may be one dispatch ahead of another, so they alternate between two outputs.
class KernelDispatch : public Dispatch {
 public:
  KernelDispatch(const Nccl& nccl, ncclComm_t comm, cudaStream_t stream,
                 std::span<const uint32_t> input)
      : stream_(stream),
        count_(input.size()),
        input_(make_buffer(nccl, comm, count_)),
        outputs_(make_buffer(nccl, comm, 2 * count_)) {
    check_cuda(
        cudaMemcpyAsync(input_.data, input.data(), input.size_bytes(), cudaMemcpyDefault, stream_));
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
    ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
    ncclDevCommRequirements requirements{};
#endif
    requirements.ginForceEnable = true;
    requirements.ginContextCount = contexts;
    requirements.ginSignalCount = experts;
    nccl.check(FIND(ncclDevCommCreate)(comm, &requirements, &comm_));
    check_cuda(cudaDeviceSynchronize());
  }

  void enqueue(size_t shift, size_t count) override {
    input_.first = shift;
    outputs_.first = ++round_ % 2 * count_;
    dispatch<<<contexts, threads, 0, stream_>>>(comm_, input_, outputs_, count, round_);
    check_cuda(cudaGetLastError());
  }

  void clear_output() override {
    check_cuda(cudaMemsetAsync(outputs_.data, 0, 2 * count_ * sizeof(uint32_t), stream_));
  }

  const uint32_t* output() const override { return outputs_.data + outputs_.first; }

 private:
  static Buffer make_buffer(const Nccl& nccl, ncclComm_t comm, size_t count) {
    Buffer buffer;
    const size_t bytes = count * sizeof(uint32_t);
    nccl.check(FIND(ncclMemAlloc)(reinterpret_cast<void**>(&buffer.data), bytes));
    nccl.check(FIND(ncclCommWindowRegister)(comm, buffer.data, bytes, &buffer.window,
                                            NCCL_WIN_COLL_SYMMETRIC));
    return buffer;
  }

  cudaStream_t stream_;
  size_t count_;
  Buffer input_;
  Buffer outputs_;
  ncclDevComm comm_{};
  uint64_t round_ = 0;
};

}  // namespace

std::unique_ptr<Dispatch> make_dispatch(const Nccl& nccl, void* comm, void* stream,
                                        std::span<const uint32_t> input) {
  const std::string compiled = version_text(NCCL_VERSION_CODE);
  if (nccl.version() != compiled) {
    throw std::runtime_error("the dispatch kernel was compiled for NCCL " + compiled + ", not " +
                             nccl.version());
  }
  return std::make_unique<KernelDispatch>(nccl, static_cast<ncclComm_t>(comm),
                                          static_cast<cudaStream_t>(stream), input);
}

}  // namespace weft::bench

#else

namespace weft::bench {

std::unique_ptr<Dispatch> make_dispatch(const Nccl&, void*, void*, std::span<const uint32_t>) {
  throw std::runtime_error("dispatch needs a build with nvcc and NCCL 2.28.7 or later");
}

}  // namespace weft::bench

#endif
