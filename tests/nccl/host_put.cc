// Each rank puts to the next with ncclPutSignal, and checks what the previous one put. The calls
// are looked up at run time, so that this builds against an NCCL that is older than they are.
#include <dlfcn.h>

#include <vector>

#include "job.h"

namespace {

constexpr size_t largest = 1'000'003;
constexpr size_t counts[] = {1, 1021, 70'001, largest, 1792};
constexpr int symmetric = 1;

struct Wait {
  int signals;
  int peer;
  int index = 0;
  int context = 0;
};

template <class... Arguments>
ncclResult_t nccl(const char* name, Arguments... arguments) {
  void* call = dlsym(RTLD_DEFAULT, name);
  REQUIRE(call != nullptr);
  return reinterpret_cast<ncclResult_t (*)(Arguments...)>(call)(arguments...);
}

struct Segment {
  explicit Segment(ncclComm_t comm) {
    constexpr size_t size = largest * sizeof(unsigned);
    CALL(nccl("ncclMemAlloc", &data, size));
    CALL(cudaMemset(data, 0, size));
    CALL(nccl("ncclCommWindowRegister", comm, data, size, &window, symmetric));
  }

  void* data = nullptr;
  void* window = nullptr;
};

std::vector<unsigned> values_of(int rank, size_t count) {
  std::vector<unsigned> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = (i + count) * 0x9e3779b1U + rank;
  return values;
}

}  // namespace

int main() {
  const weft::test::Job job;
  const Segment source(job.comm);
  const Segment target(job.comm);
  for (const size_t count : counts) {
    std::vector<unsigned> values = values_of(job.rank, count);
    const size_t size = count * sizeof(unsigned);
    CALL(cudaMemcpy(source.data, values.data(), size, cudaMemcpyHostToDevice));
    CALL(cudaDeviceSynchronize());
    CALL(MPI_Barrier(MPI_COMM_WORLD));

    Wait wait{1, job.previous()};
    // After the window: its offset, the signal's index, the context and flags.
    CALL(nccl("ncclPutSignal", source.data, count, ncclUint32, job.next(), target.window, size_t{0},
              0, 0, 0U, job.comm, job.stream));
    CALL(nccl("ncclWaitSignal", 1, &wait, job.comm, job.stream));
    CALL(cudaStreamSynchronize(job.stream));
    CALL(cudaMemcpy(values.data(), target.data, size, cudaMemcpyDeviceToHost));
    REQUIRE(values == values_of(job.previous(), count));
  }
  CALL(MPI_Barrier(MPI_COMM_WORLD));
  CALL(nccl("ncclCommWindowDeregister", job.comm, source.window));
  CALL(nccl("ncclCommWindowDeregister", job.comm, target.window));
  job.finish("the host puts with a signal");
}
