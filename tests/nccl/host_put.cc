// Each rank puts to the next with ncclPutSignal, and checks what the previous one put.
#include <vector>

#include "window.h"

namespace {

using weft::test::nccl;
using weft::test::Window;

constexpr size_t largest = 1'000'003;
constexpr size_t counts[] = {1, 1021, 70'001, largest, 1792};

struct Wait {
  int signals;
  int peer;
  int index = 0;
  int context = 0;
};

std::vector<unsigned> values_of(int rank, size_t count) {
  std::vector<unsigned> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = (i + count) * 0x9e3779b1U + rank;
  return values;
}

}  // namespace

int main() {
  const weft::test::Job job;
  const Window source(job.comm, largest * sizeof(unsigned));
  const Window target(job.comm, largest * sizeof(unsigned));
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
    // This waits for the stream, and meanwhile holds up every other copy in the program's context.
    CALL(cudaMemcpy(values.data(), target.data, size, cudaMemcpyDeviceToHost));
    REQUIRE(values == values_of(job.previous(), count));
  }
  CALL(MPI_Barrier(MPI_COMM_WORLD));
  CALL(nccl("ncclCommWindowDeregister", job.comm, source.window));
  CALL(nccl("ncclCommWindowDeregister", job.comm, target.window));
  job.finish("the host puts with a signal");
}
