// A kernel puts data to the next rank with a signal, through NCCL's device API, and checks what
// the previous rank put as soon as that one's signal shows. Its other blocks fill the GPU
// meanwhile, so that this hangs if the driver needs a kernel for any of Weft's copies. Another
// kernel is queued behind it, and the host waits in a blocking copy: either holds up all copies in
// the program's context. With the argument "pieces", the windows span two allocations each.
#include <cuda.h>
#include <nccl_device.h>

#include <string_view>

#include "job.h"

namespace {

constexpr unsigned rounds = 4;
constexpr unsigned count = 1 << 18;  // in each round
constexpr size_t round_bytes = count * sizeof(unsigned);
constexpr unsigned threads = 512;

struct Segment {
  unsigned* data = nullptr;
  ncclWindow_t window = nullptr;
};

__device__ unsigned value(int rank, unsigned i) { return (i + 1) * 0x9e3779b1U + rank; }

__global__ void put_and_check(ncclDevComm comm, Segment source, Segment target, unsigned* right) {
  const ncclGin gin(comm, 0);
  if (blockIdx.x > 0) return gin.waitSignal(ncclCoopCta(), 0, rounds);
  const ncclTeam world = ncclTeamWorld(comm);
  const int next = (comm.rank + 1) % comm.nRanks;
  const int previous = (comm.rank + comm.nRanks - 1) % comm.nRanks;
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned first = round * count + threadIdx.x;
    const unsigned end = (round + 1) * count;
    for (unsigned i = first; i < end; i += blockDim.x) source.data[i] = value(comm.rank, i);
    __threadfence_system();
    __syncthreads();
    if (round % 2 == 1) {
      // Each thread puts a piece, and neighbours' pieces lie apart.
      constexpr size_t piece = round_bytes / threads;
      const size_t offset = round * round_bytes + threadIdx.x * 5 % threads * piece;
      gin.put(world, next, target.window, offset, source.window, offset, piece);
      __syncthreads();
      if (threadIdx.x == 0) gin.signal(world, next, ncclGin_SignalInc{0});
    } else if (threadIdx.x == 0) {
      const size_t offset = round * round_bytes;
      gin.put(world, next, target.window, offset, source.window, offset, round_bytes,
              ncclGin_SignalInc{0});
    }
    gin.waitSignal(ncclCoopCta(), 0, round + 1);
    for (unsigned i = first; i < end; i += blockDim.x) {
      if (target.data[i] == value(previous, i)) atomicAdd(right, 1);
    }
  }
  gin.flush(ncclCoopCta());
}

__global__ void follow() {}

// As many as can run at once.
int most_blocks() {
  int gpu = 0;
  int processors = 0;
  int each = 0;
  CALL(cudaGetDevice(&gpu));
  CALL(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu));
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, put_and_check, threads, 0));
  return processors * each;
}

// As an allocator makes it that grows a range by mapping more.
unsigned* allocate_in_two_pieces() {
  constexpr size_t piece = rounds * round_bytes / 2;
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  kind.allocFlags.gpuDirectRDMACapable = 1;
  CALL(cudaGetDevice(&kind.location.id));
  CUdeviceptr start = 0;
  CALL(cuMemAddressReserve(&start, 2 * piece, 0, 0, 0));
  for (const CUdeviceptr at : {start, start + piece}) {
    CUmemGenericAllocationHandle memory = 0;
    CALL(cuMemCreate(&memory, piece, &kind, 0));
    CALL(cuMemMap(at, piece, 0, memory, 0));
  }
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CALL(cuMemSetAccess(start, 2 * piece, &access, 1));
  return reinterpret_cast<unsigned*>(start);
}

Segment make_segment(ncclComm_t comm, bool in_pieces) {
  Segment segment;
  if (in_pieces) {
    segment.data = allocate_in_two_pieces();
  } else {
    CALL(ncclMemAlloc(reinterpret_cast<void**>(&segment.data), rounds * round_bytes));
  }
  CALL(cudaMemset(segment.data, 0, rounds * round_bytes));
  CALL(ncclCommWindowRegister(comm, segment.data, rounds * round_bytes, &segment.window,
                              NCCL_WIN_COLL_SYMMETRIC));
  return segment;
}

}  // namespace

int main(int argc, char** argv) {
  const bool in_pieces = argc > 1 && std::string_view(argv[1]) == "pieces";
  const weft::test::Job job;
  const Segment source = make_segment(job.comm, in_pieces);
  const Segment target = make_segment(job.comm, in_pieces);
#ifdef NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
#else
  ncclDevCommRequirements requirements{};
#endif
  requirements.ginForceEnable = true;
  requirements.ginSignalCount = 1;
  ncclDevComm comm;
  CALL(ncclDevCommCreate(job.comm, &requirements, &comm));

  unsigned right = 0;
  unsigned* counter = nullptr;
  CALL(cudaMalloc(&counter, sizeof right));
  CALL(cudaMemset(counter, 0, sizeof right));
  follow<<<1, 1>>>();  // which loads it
  CALL(cudaDeviceSynchronize());
  CALL(MPI_Barrier(MPI_COMM_WORLD));
  put_and_check<<<most_blocks(), threads, 0, job.stream>>>(comm, source, target, counter);
  follow<<<1, 1, 0, job.stream>>>();
  CALL(cudaGetLastError());
  CALL(cudaMemcpy(&right, counter, sizeof right, cudaMemcpyDeviceToHost));
  std::printf("# rank %d found %u values right\n", job.rank, right);
  REQUIRE(right == rounds * count);

  CALL(MPI_Barrier(MPI_COMM_WORLD));
  CALL(ncclDevCommDestroy(job.comm, &comm));
  CALL(ncclCommWindowDeregister(job.comm, source.window));
  CALL(ncclCommWindowDeregister(job.comm, target.window));
  job.finish("a kernel puts with a signal");
}
