// GPU buffers through the tables, between two ranks. The same cases run on the stand-in driver,
// where the CPU would fault on touching one, and on a real GPU.
#include <unistd.h>

#include <thread>

#include "functional/ranks.h"
#include "gpu/stand_in.h"
#include "host/environment.h"
#include "host/gpu_context.h"
#include "shim/shim.h"

namespace weft::test {
namespace {

constexpr size_t buffer_size = 4 * MiB;
constexpr size_t guard = 33;

// Null on a real driver.
auto* const allocations_on =
    reinterpret_cast<decltype(&stand_in_allocations)>(dlsym(RTLD_DEFAULT, "stand_in_allocations"));

int last_gpu() { return static_cast<int>(gpu_driver()->gpus().size()) - 1; }

Bytes bytes_of(const GpuBuffer& buffer) {
  return {static_cast<std::byte*>(buffer.data()), buffer.size()};
}

// GPU memory, registered by address, or as `bytes` at `offset` in a dma-buf.
class GpuRegion {
 public:
  GpuRegion(const Comm& comm, Bytes bytes) : comm_(comm) {
    require(comm.table().reg_mr(comm.get(), bytes.data(), bytes.size(), abi::ptr_cuda, region_),
            "regMr");
  }
  GpuRegion(const Comm& comm, Bytes bytes, int dmabuf, uint64_t offset) : comm_(comm) {
    require(comm.table().reg_mr_dmabuf(comm.get(), bytes.data(), bytes.size(), abi::ptr_cuda,
                                       offset, dmabuf, region_),
            "regMrDmaBuf");
  }
  GpuRegion(const GpuRegion&) = delete;
  ~GpuRegion() { require_of_cleanup(comm_.table().dereg_mr(comm_.get(), region_), "deregMr"); }

  NetBuffer buffer(Bytes part, int tag = 0) const {
    return {part.data(), part.size(), tag, region_};
  }

 private:
  const Comm& comm_;
  void* region_ = nullptr;
};

class GpuTest : public RankTest {
 protected:
  void SetUp() override {
    RankTest::SetUp();
    if (gpu_driver() != nullptr) return;
    ASSERT_TRUE(allocations_on == nullptr) << "the stand-in driver is preloaded but was not found";
    GTEST_SKIP() << "needs a GPU";
  }
};

// Everything happens on the last GPU, so that a slip to GPU 0 shows.
class GpuData : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (gpu_driver() == nullptr) return;
    context_.emplace(*gpu_driver(), last_gpu());
    stream_.emplace(*context_);
    plugin_.emplace();
    comm_ = one_way(*plugin_);
  }

  void upload(Bytes target, Bytes source) {
    if (!source.empty()) stream_->copy_to_gpu(target.data(), source.data(), source.size());
    stream_->synchronize();
  }

  std::vector<std::byte> download(Bytes source) {
    std::vector<std::byte> copy(source.size());
    stream_->copy_to_host(copy.data(), source.data(), source.size());
    stream_->synchronize();
    return copy;
  }

  // The sender's `slot` gets the message between its guards, and the receiver's is blanked.
  NetBuffer prepare(const GpuRegion& region, Bytes slot, uint64_t message, int tag = 0) {
    std::vector<std::byte> contents(slot.size());
    blank(contents);
    const size_t size = slot.size() - 2 * guard;
    if (sender()) fill(Bytes(contents).subspan(guard, size), message);
    upload(slot, contents);
    return region.buffer(slot.subspan(guard, size), tag);
  }

  void flush(std::span<const NetBuffer> buffers) {
    void* request = &request;
    require(comm_.table().iflush(comm_.get(), buffers, request), "iflush");
    if (request != nullptr) await("the flush", [&] { return comm_.test(request); });
  }

  void check(Bytes slot, uint64_t message) {
    std::vector<std::byte> contents = download(slot);
    const Bytes payload = Bytes(contents).subspan(guard, slot.size() - 2 * guard);
    verify(payload, message);
    blank(payload);
    verify_blank(contents, "a guard");
  }

  // One message, from the sender's slot to the receiver's.
  void cross(const GpuRegion& region, Bytes slot) {
    const NetBuffer buffer = prepare(region, slot, ++message_);
    EXPECT_EQ(comm_.wait(sender() ? comm_.send(buffer) : comm_.receive(buffer)), buffer.size);
    if (!sender() && buffer.size > 0) flush({&buffer, 1});
    check(slot, message_);
  }

  void expect_refusal(Status status, const char* words) {
    EXPECT_NE(status, Status::success);
    EXPECT_EQ(log_.warnings(words).size(), 1U) << words;
    log_.clear();
  }

  std::optional<GpuContext> context_;
  std::optional<GpuStream> stream_;
  std::optional<Plugin> plugin_;
  Comm comm_;
  uint64_t message_ = 0;
};

// These need a device with GPUDirect.
using GpuDirect = GpuData;

constexpr size_t sizes[] = {
    0, 1, 8, 127, 128, 4 * KiB, 9000, 16 * KiB, 64 * KiB + 1, 600 * KiB, MiB, 3 * MiB + 5};

TEST_F(GpuDirect, SizesFromGpuToGpu) {
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  for (const size_t size : sizes)
    cross(region, bytes_of(memory).subspan(size % 251, size + 2 * guard));
}

// As LL does.
TEST_F(GpuDirect, SizesFromHostToGpu) {
  if (sender()) {
    const Buffer memory(comm_, buffer_size);
    for (const size_t size : sizes) {
      fill(memory.bytes().first(size), ++message_);
      comm_.wait(comm_.send(memory.first(size)));
    }
    return;
  }
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  for (const size_t size : sizes) cross(region, bytes_of(memory).first(size + 2 * guard));
}

// The sends are done before any receive is posted.
TEST_F(GpuDirect, SmallMessagesFromTheHostWaitForNoGrantOnEfa) {
  if (!variable("SHIM_PROFILE").starts_with("efa")) GTEST_SKIP() << "only EFA's trips are so long";
  constexpr size_t small[] = {1, 8, 128, 4 * KiB, 8000};
  if (sender()) {
    const Buffer memory(comm_, buffer_size);
    for (const size_t size : small) {
      fill(memory.bytes().first(size), ++message_);
      comm_.wait(comm_.send(memory.first(size)));
    }
  }
  barrier();
  if (sender()) return;
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  for (const size_t size : small) cross(region, bytes_of(memory).first(size + 2 * guard));
}

TEST_F(GpuDirect, SizesFromGpuToHost) {
  if (!sender()) {
    const Buffer memory(comm_, buffer_size);
    for (const size_t size : sizes) {
      EXPECT_EQ(comm_.wait(comm_.receive(memory.whole())), size);
      verify(memory.bytes().first(size), ++message_);
    }
    return;
  }
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  for (const size_t size : sizes) cross(region, bytes_of(memory).first(size + 2 * guard));
}

TEST_F(GpuDirect, HostTrafficStillFlows) { carry(comm_, Plan::random(1, 40, 256 * KiB)); }

// NCCL posts its whole depth ahead, so other receives finish between a receive and its flush.
TEST_F(GpuDirect, EachFlushCoversItsGroupWhileOthersArrive) {
  constexpr size_t groups = 4, width = 3, stride = buffer_size / groups / width;
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  const auto slot = [&](size_t i) {
    return bytes_of(memory).subspan(i * stride, i % width == 0 ? 2 * guard + 8 : stride);
  };
  std::vector<NetBuffer> buffers;
  buffers.reserve(groups * width);
  for (size_t i = 0; i < groups * width; ++i)
    buffers.push_back(prepare(region, slot(i), i, i % width));

  std::vector<void*> requests;
  const auto group = [&](size_t number) {
    return std::span(buffers).subspan(number * width, width);
  };
  for (size_t i = 0; i < (sender() ? buffers.size() : groups); ++i) {
    requests.push_back(sender() ? comm_.send(buffers[i]) : comm_.try_receive(group(i)));
    ASSERT_NE(requests.back(), nullptr);
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    await("a request", [&] { return comm_.test(requests[i]); });
    if (sender()) continue;
    flush(group(i));
    for (size_t member = i * width; member < (i + 1) * width; ++member) check(slot(member), member);
  }
}

// The proof that the other cases would notice a missing flush.
TEST_F(GpuDirect, DataIsStaleUntilTheFlush) {
  if (from_environment("SHIM_LATE_MS", 0) == 0) GTEST_SKIP() << "needs a GPU that sees writes late";
  const GpuBuffer memory(*context_, buffer_size);
  const GpuRegion region(comm_, bytes_of(memory));
  const NetBuffer buffer = prepare(region, bytes_of(memory), 1);
  comm_.wait(sender() ? comm_.send(buffer) : comm_.receive(buffer));
  if (sender()) return;
  EXPECT_THROW(check(bytes_of(memory), 1), Failure);
  flush({&buffer, 1});
  check(bytes_of(memory), 1);
}

// NCCL 2.21 to 2.23 move the address on by a gibibyte before they flush the piece that has come.
TEST_F(GpuDirect, AFlushMayNameARangeThatEndsOrLiesPastItsRegion) {
  const GpuBuffer memory(*context_, buffer_size);
  const Bytes slot = bytes_of(memory).first(MiB);
  const GpuRegion region(comm_, slot);
  for (const size_t offset : {MiB / 2, MiB}) {
    const NetBuffer buffer = prepare(region, slot, ++message_);
    comm_.wait(sender() ? comm_.send(buffer) : comm_.receive(buffer));
    const NetBuffer named = region.buffer(bytes_of(memory).subspan(offset, MiB));
    if (!sender()) flush({&named, 1});
    check(slot, message_);
  }
}

TEST_F(GpuDirect, DmabufAtAnOffsetWhoseDescriptorIsThenClosed) {
  if ((plugin_->properties().ptr_support & abi::ptr_dmabuf) == 0) {
    GTEST_SKIP() << "needs a GPU driver that exports dma-buf";
  }
  GpuBuffer memory(*context_, buffer_size);
  for (const size_t offset : {size_t{0}, MiB}) {
    const Bytes part = bytes_of(memory).subspan(offset);
    const long before = shim::count("dmabufs");
    const int descriptor = dup(memory.dmabuf().descriptor);
    const GpuRegion region(comm_, part, descriptor, memory.dmabuf().offset + offset);
    close(descriptor);
    cross(region, part.subspan(5, 2 * MiB));
    EXPECT_GT(shim::count("dmabufs"), before);
  }
}

TEST_F(GpuDirect, OverlappingRangesOutliveOneAnother) {
  const GpuBuffer memory(*context_, buffer_size);
  const Bytes all = bytes_of(memory);
  const Bytes low = all.first(2 * MiB), inner = all.subspan(100, MiB), high = all.subspan(MiB + 7);
  auto low_region = std::make_optional<GpuRegion>(comm_, low);
  const GpuRegion inner_region(comm_, inner);
  const GpuRegion high_region(comm_, high);
  cross(*low_region, low);
  low_region.reset();
  cross(inner_region, inner);
  cross(high_region, high);
}

// Its old registration pins pages that are gone, and NCCL does not always end it first.
TEST_F(GpuDirect, AReusedAddressIsRegisteredAfresh) {
  auto memory = std::make_optional<GpuBuffer>(*context_, buffer_size);
  const Bytes first = bytes_of(*memory);
  const GpuRegion stale(comm_, first);
  cross(stale, first.first(MiB));
  long before = shim::count("mr_reg");
  const GpuRegion cached(comm_, first);
  cross(cached, first.first(MiB));
  EXPECT_EQ(shim::count("mr_reg"), before);

  memory.emplace(*context_, buffer_size);
  if (allocations_on != nullptr) {
    ASSERT_EQ(memory->data(), first.data());
  }
  before = shim::count("mr_reg");
  const GpuRegion fresh(comm_, bytes_of(*memory));
  cross(fresh, bytes_of(*memory));
  EXPECT_GT(shim::count("mr_reg"), before);
}

TEST_F(GpuDirect, NothingIsAllocatedAfterStartUp) {
  if (allocations_on == nullptr) GTEST_SKIP() << "needs the stand-in GPU driver";
  const GpuBuffer memory(*context_, buffer_size);
  const int before = allocations_on(last_gpu());
  const Plugin second_communicator;
  const Duplex more(peer_, second_communicator);
  cross(GpuRegion(comm_, bytes_of(memory)), bytes_of(memory));
  EXPECT_EQ(allocations_on(last_gpu()), before);
}

TEST_F(GpuDirect, AHostPointerLabelledAsGpuMemoryIsRefused) {
  const Memory host(MiB);
  expect_refusal(status_of([&] { GpuRegion(comm_, host.bytes()); }), "GPU");
  carry(comm_);
}

TEST_F(GpuDirect, AClosedDmabufIsRefused) {
  const GpuBuffer memory(*context_, buffer_size);
  const int never_open = 1 << 19;
  for (const int descriptor : {never_open, -1}) {
    expect_refusal(status_of([&] { GpuRegion(comm_, bytes_of(memory), descriptor, 0); }),
                   "dma-buf");
  }
  carry(comm_);
}

// These need a device with GPUDirect, one NIC and a standby.
using GpuStandby = GpuData;

// The caller's thread has a context, as NCCL's does. The thread that opens the standby has none.
TEST_F(GpuStandby, TakesOverGpuMemory) {
  const GpuContext::Scope scope(*context_);
  {
    const GpuBuffer memory(*context_, buffer_size);
    const GpuRegion region(comm_, bytes_of(memory));
    cross(region, bytes_of(memory));
    barrier();
    shim::set("SHIM_CUT", "0");
    barrier();
    cross(region, bytes_of(memory));
    EXPECT_TRUE(log_.warnings("fi_mr_regattr").empty());
    barrier();
    shim::set("SHIM_CUT", "");
  }
  comm_.close();
  plugin_.reset();
  log_.clear();
}

// These need a device with GPUDirect and one NIC.
class GpuFlush : public GpuData {
 protected:
  // The result of a flush that meets this fault. The sender's is a success.
  Status flush_despite(const char* fault, const char* value) {
    Status status = Status::success;
    {
      const GpuBuffer memory(*context_, buffer_size);
      const GpuRegion region(comm_, bytes_of(memory));
      const NetBuffer buffer = prepare(region, bytes_of(memory), 1);
      comm_.wait(sender() ? comm_.send(buffer) : comm_.receive(buffer));
      barrier();
      if (!sender()) {
        shim::set(fault, value);
        status = status_of([&] { flush({&buffer, 1}); });
        shim::set(fault, "");
      }
      barrier();
    }
    comm_.close();
    plugin_.reset();
    return status;
  }

  void expect_warning(const char* words) {
    EXPECT_TRUE(sender() || !log_.warnings(words).empty()) << words;
    log_.clear();
  }
};

TEST_F(GpuFlush, FailsIfItsReadsKeepFailingOnANicThatReceives) {
  EXPECT_EQ(flush_despite("SHIM_FAIL", "read:1+"),
            sender() ? Status::success : Status::system_error);
  expect_warning("cannot be flushed");
}

TEST_F(GpuFlush, IsDoneOnceADeadNicsWritesHaveHadTimeToLand) {
  EXPECT_EQ(flush_despite("SHIM_CUT", "all"), Status::success);
  expect_warning("flushes wait 2 s");
}

// On verbs, the sender asks for the Tagged carrier and so goes without GPUDirect.
class GpuOverVerbs : public GpuData {
  const Environment settings_{{"NCCL_PROTO", "Simple"},
                              {"WEFT_CARRIER", sender() ? "tagged" : "auto"}};
};

// The test library ends the process if a tagged receive names GPU memory.
TEST_F(GpuOverVerbs, APeerCannotImposeTheTaggedCarrier) {
  EXPECT_EQ(plugin_->properties().ptr_support == abi::ptr_host, sender());
  if (sender()) {
    const Buffer memory(comm_, MiB);
    fill(memory.bytes(), 1);
    comm_.wait(comm_.send(memory.whole()));
    EXPECT_FALSE(log_.warnings("unset WEFT_CARRIER").empty());
    log_.clear();
  } else {
    const GpuBuffer memory(*context_, buffer_size);
    cross(GpuRegion(comm_, bytes_of(memory)), bytes_of(memory).first(MiB + 2 * guard));
  }
}

using NoGpuDirect = GpuData;

TEST_F(NoGpuDirect, GpuMemoryIsRefused) {
  EXPECT_EQ(plugin_->properties().ptr_support, abi::ptr_host);
  const GpuBuffer memory(*context_, buffer_size);
  expect_refusal(status_of([&] { GpuRegion(comm_, bytes_of(memory)); }), "GPUDirect");
  carry(comm_);
}

// What start-up, with its trial registration, does to the process's use of its GPUs.
using GpuGuest = GpuTest;

int contexts() {
  int count = 0;
  for (int gpu = 0; gpu <= last_gpu(); ++gpu) {
    unsigned flags = 0;
    int active = 0;
    gpu_driver()->calls().primary_state(gpu, &flags, &active);
    count += active;
  }
  return count;
}

int current_gpu() {
  int gpu = -1;
  gpu_driver()->calls().current_gpu(&gpu);
  return gpu;
}

TEST_F(GpuGuest, LeavesNoContextBehind) {
  const int before = current_gpu();
  const Plugin plugin;
  EXPECT_NE(plugin.properties().ptr_support, abi::ptr_host);
  EXPECT_EQ(contexts(), 0);
  EXPECT_EQ(current_gpu(), before);
}

// On opx each endpoint keeps a hardware context until the process ends.
using GpuOverOpx = GpuTest;

TEST_F(GpuOverOpx, AllTrialsOfANicShareOneEndpoint) {
  const long before = shim::count("enable");
  const Plugin plugin;
  EXPECT_EQ(plugin.properties().ptr_support, abi::ptr_host | abi::ptr_cuda | abi::ptr_dmabuf);
  EXPECT_EQ(shim::count("enable") - before, plugin.devices());
}

TEST_F(GpuGuest, KeepsToTheCallersGpu) {
  const GpuContext context(*gpu_driver(), last_gpu());
  const GpuContext::Scope scope(context);
  const int on_first = allocations_on != nullptr ? allocations_on(0) : 0;
  const Plugin plugin;
  EXPECT_NE(plugin.properties().ptr_support, abi::ptr_host);
  EXPECT_EQ(current_gpu(), last_gpu());
  EXPECT_LE(contexts(), 1);
  EXPECT_EQ(allocations_on != nullptr ? allocations_on(0) : 0, on_first);
}

TEST_F(GpuGuest, AnyThreadCanCopyByWayOfAPointer) {
  const GpuContext context(*gpu_driver(), last_gpu());
  const GpuBuffer buffer(context, MiB);
  const Memory host(2 * MiB);
  fill(host.bytes().first(MiB), 7);
  std::thread([&] {
    const int before = current_gpu();
    const std::optional<GpuAllocation> found = gpu_driver()->allocation_at(&bytes_of(buffer)[9]);
    ASSERT_TRUE(found);
    const GpuContext owner(*gpu_driver(), *found);
    const PinnedPages pinned(owner, host.bytes().data(), 2 * MiB);
    EXPECT_FALSE(gpu_driver()->allocation_at(host.bytes().data()));
    GpuStream stream(owner);
    stream.copy_to_gpu(buffer.data(), host.bytes().data(), MiB);
    stream.copy_to_host(&host.bytes()[MiB], buffer.data(), MiB);
    stream.synchronize();
    EXPECT_EQ(owner.gpu(), last_gpu());
    EXPECT_EQ(current_gpu(), before);
  }).join();
  verify(host.bytes().last(MiB), 7);
}

}  // namespace
}  // namespace weft::test
