// A reduce-scatter on symmetric windows, by a program that makes no put of its own. It prints the
// time beside that of the same collective on plain memory, and judges only the sums.
#include "window.h"

#include <algorithm>
#include <vector>

namespace {

using weft::test::Job;

constexpr size_t counts[] = {1024, 256 << 10, 4 << 20};  // for each rank
constexpr size_t largest = counts[std::size(counts) - 1];
constexpr int repeats = 4;
constexpr int samples = 5;

float value(int rank, size_t i) { return static_cast<float>((i * 31 + rank) % 1021); }

// Returns the milliseconds for one. Several are queued at once, and a blocking copy awaits them.
double reduce_scatter(const Job& job, void* input, void* output, size_t count) {
  std::vector<float> values(count * job.ranks);
  for (size_t i = 0; i < values.size(); ++i) values[i] = value(job.rank, i);
  CALL(cudaMemcpy(input, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  CALL(cudaMemset(output, 0, count * sizeof(float)));
  CALL(cudaDeviceSynchronize());
  CALL(MPI_Barrier(MPI_COMM_WORLD));

  const double start = MPI_Wtime();
  for (int i = 0; i < repeats; ++i) {
    CALL(ncclReduceScatter(input, output, count, ncclFloat, ncclSum, job.comm, job.stream));
  }
  CALL(cudaMemcpy(values.data(), output, sizeof(float), cudaMemcpyDeviceToHost));
  const double time = (MPI_Wtime() - start) * 1000 / repeats;

  CALL(cudaMemcpy(values.data(), output, count * sizeof(float), cudaMemcpyDeviceToHost));
  for (size_t i = 0; i < count; ++i) {
    float sum = 0;
    for (int rank = 0; rank < job.ranks; ++rank) sum += value(rank, job.rank * count + i);
    REQUIRE(values[i] == sum);
  }
  return time;
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main() {
  const Job job;
  const size_t size = largest * sizeof(float);
  const weft::test::Window input(job.comm, size * job.ranks);
  const weft::test::Window output(job.comm, size);
  void* plain_input = nullptr;
  void* plain_output = nullptr;
  CALL(cudaMalloc(&plain_input, size * job.ranks));
  CALL(cudaMalloc(&plain_output, size));
  for (const size_t count : counts) {
    std::vector<double> plain;
    std::vector<double> on_window;
    for (int sample = 0; sample < samples; ++sample) {
      plain.push_back(reduce_scatter(job, plain_input, plain_output, count));
      on_window.push_back(reduce_scatter(job, input.data, output.data, count));
    }
    if (job.rank != 0) continue;
    std::printf("# %zu KiB for each rank: %.2f ms on a window, %.2f ms without\n",
                count * sizeof(float) >> 10, median(on_window), median(plain));
  }
  CALL(MPI_Barrier(MPI_COMM_WORLD));
  CALL(weft::test::nccl("ncclCommWindowDeregister", job.comm, input.window));
  CALL(weft::test::nccl("ncclCommWindowDeregister", job.comm, output.window));
  job.finish("a reduce-scatter on a window");
}
