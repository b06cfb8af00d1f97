#include "collective/driver.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cmath>
#include <future>
#include <numeric>
#include <random>

namespace weft::test {
namespace {

using abi::Algorithm;
using abi::DataType;
using abi::Protocol;

constexpr size_t most_ranks = 64;
constexpr int nccl_types = 12;
constexpr int nccl_operators = 4;

uint64_t bit_of(Reduction reduction) {
  return uint64_t{1} << (static_cast<int>(reduction.type) * nccl_operators +
                         static_cast<int>(reduction.op));
}

template <class Call>
void on_proxy_thread(Call call) {
  std::async(std::launch::async, call).get();
}

}  // namespace

// ---- Job

// No rank can be more than one turn ahead of another, so two sets of values are enough.
struct Job::Shared {
  std::array<std::atomic<size_t>, most_ranks> turns;
  std::array<std::array<Bytes, most_ranks>, 2> values;
};

Job::Job(std::vector<size_t> host_of_each_rank)
    : host_of_(std::move(host_of_each_rank)),
      shared_(new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                        -1, 0)) Shared{},
              [](Shared* shared) { munmap(shared, sizeof *shared); }) {}

Job Job::of_hosts(size_t hosts) {
  std::vector<size_t> each(hosts);
  std::iota(each.begin(), each.end(), 0);
  return Job(each);
}

bool Job::is_head(size_t rank) const {
  return std::ranges::count(std::span(host_of_).subspan(rank), host_of_[rank]) == 1;
}

std::list<Child> Job::start(const std::function<void(size_t)>& body, const Wire* wire) const {
  std::list<Child> children;
  for (size_t rank = 0; rank < ranks(); ++rank) {
    children.emplace_back([&](Channel&) {
      if (wire != nullptr) wire->enter(host_of(rank));
      const Environment host{{"NCCL_HOSTID", format("host{}", host_of(rank))},
                             {"RANK", std::to_string(rank)}};
      body(rank);
    });
  }
  return children;
}

std::vector<Job::Bytes> Job::gather_bytes(size_t rank, const Bytes& bytes) const {
  const size_t turn = shared_->turns.at(rank);
  auto& values = shared_->values[turn % 2];
  values[rank] = bytes;
  ++shared_->turns[rank];
  for (size_t other = 0; other < ranks(); ++other) {
    for (Pacer pacer("the other ranks"); shared_->turns[other] <= turn; pacer.idle()) {
      sleep_for(Seconds(0.0002 * static_cast<double>(ranks())));
    }
  }
  return {values.begin(), values.begin() + ranks()};
}

// ---- Library and Costs

Library::Library() : handle_(dlopen(plugin_file().c_str(), RTLD_NOW), dlclose) {}

const void* Library::find(const char* kind, int version) const {
  return dlsym(handle_.get(), format("nccl{}Plugin_v{}", kind, version).c_str());
}

Costs::Costs(size_t hosts, size_t bytes, bool has_collnet) : values() {
  values.fill(-1);
  const auto count = static_cast<float>(hosts);
  const float ring_hops = 2 * (count - 1);
  const float tree_hops = 2 * std::floor(std::log2(count));
  const float sending = static_cast<float>(bytes) / 1200;
  (*this)[{Algorithm::ring, Protocol::ll}] = 7 + 5 * ring_hops + 2 * sending * ring_hops / count;
  (*this)[{Algorithm::ring, Protocol::simple}] = 12 + 20 * ring_hops + sending * ring_hops / count;
  (*this)[{Algorithm::tree, Protocol::ll}] = 7 + 5 * tree_hops + 12 * sending;
  (*this)[{Algorithm::tree, Protocol::simple}] = 9 + 14 * tree_hops + 3 * sending;
  // As with NVLink within the hosts, NCCL would take this for every large operation.
  if (has_collnet) (*this)[{Algorithm::collnet_chain, Protocol::simple}] = 14 + sending / 2;
}

float& Costs::operator[](Method method) {
  return values.at(static_cast<size_t>(method.algorithm) * 3 +
                   static_cast<size_t>(method.protocol));
}

Method Costs::least() const {
  const auto* best =
      std::ranges::min_element(values, {}, [](float cost) { return cost >= 0 ? cost : HUGE_VALF; });
  if (*best < 0 || *best >= 3.6e9) throw Failure("NCCL has no method left");
  const auto index = best - values.begin();
  return {static_cast<Algorithm>(index / 3), static_cast<Protocol>(index % 3)};
}

// ---- Communicator

Communicator::Communicator(const Job& job, size_t rank, const Making& making)
    : job_(job),
      rank_(rank),
      net_(plugin_file(), making.version),
      tuner_version_(making.version - 6) {
  require(net_.init(net_context_, making.id), "init");
  // The two versions differ only in the size of the properties.
  collnet_ = library_.table<abi::CollNet<12>>("CollNet", making.version);
  if (collnet_->init(&collnet_context_, making.id, LogCapture::logger) != Status::success) {
    collnet_ = nullptr;
  }
  const bool enabled = collnet_ != nullptr && from_environment("NCCL_COLLNET_ENABLE", 0) == 1;
  has_collnet_ = job.all_have<int>(rank, enabled) && enabled && job.hosts() >= 2;
  if (has_collnet_) {
    set_up_collnet(making);
    agree_on_types();
  }
  tuner_ = library_.table<abi::Tuner<6>>("Tuner", tuner_version_);
  if (tuner_ == nullptr) return;
  require(tuner_->init(&tuner_context_, making.id, job.ranks(), job.hosts(), LogCapture::logger,
                       nullptr, nullptr),
          "the tuner's init");
}

void Communicator::set_up_collnet(const Making& making) {
  NetHandle own{};
  void* listener = nullptr;
  if (job_.is_head(rank_)) {
    on_proxy_thread(
        [&] { require(collnet_->listen(collnet_context_, 0, own.data(), &listener), "listen"); });
  }
  std::vector<NetHandle> handles = job_.gather(rank_, own);
  if (!job_.is_head(rank_)) return;
  std::erase(handles, NetHandle{});
  if (making.before_connect) making.before_connect(handles);
  std::vector<void*> pointers(handles.size());
  std::ranges::transform(handles, pointers.begin(), [](NetHandle& each) { return each.data(); });
  on_proxy_thread([&] {
    const auto began = Clock::now();
    require(collnet_->connect(pointers.data(), static_cast<int>(job_.hosts()),
                              static_cast<int>(job_.host_of(rank_)), listener, &group_),
            "connect");
    connect_time_ = since(began);
    require(collnet_->closeListen(listener), "closeListen");
    require(collnet_->regMr(group_, own.data(), own.size(), abi::ptr_host, &region_), "regMr");
  });
}

void Communicator::agree_on_types() {
  uint64_t own = job_.is_head(rank_) ? 0 : ~uint64_t{0};
  for (int i = 0; job_.is_head(rank_) && i < nccl_types * nccl_operators; ++i) {
    const Reduction reduction{static_cast<DataType>(i / nccl_operators),
                              static_cast<abi::Operator>(i % nccl_operators)};
    int supported = 0;
    require(collnet_->reduceSupport(reduction.type, reduction.op, &supported), "reduceSupport");
    if (supported != 0) own |= bit_of(reduction);
  }
  const std::vector<uint64_t> all = job_.gather(rank_, own);
  supported_ = std::accumulate(all.begin(), all.end(), ~uint64_t{0}, std::bit_and());
}

Communicator::~Communicator() {
  if (tuner_ != nullptr)
    require_of_cleanup(tuner_->finalize(tuner_context_), "the tuner's finalize");
  if (region_ != nullptr) require_of_cleanup(collnet_->deregMr(group_, region_), "deregMr");
  if (group_ != nullptr) require_of_cleanup(collnet_->closeColl(group_), "closeColl");
  require_of_cleanup(net_.finalize(net_context_), "finalize");
  if (collnet_ != nullptr) require_of_cleanup(collnet_->finalize(collnet_context_), "finalize");
}

bool Communicator::supports(Reduction reduction) const {
  return (supported_ & bit_of(reduction)) != 0;
}

Costs Communicator::tuned(Costs costs, size_t bytes, int operations,
                          abi::Collective collective) const {
  if (tuner_ == nullptr) return costs;
  int channels = 0;
  // Whether the buffers are registered differs from rank to rank.
  require(tuner_->getCollInfo(tuner_context_, collective, bytes, operations, costs.values.data(), 7,
                              3, static_cast<int>(rank_ % 2), &channels),
          "getCollInfo");
  EXPECT_EQ(channels, 0);
  return costs;
}

Method Communicator::choice(size_t bytes, Reduction reduction) const {
  return tuned({job_.hosts(), bytes, supports(reduction)}, bytes).least();
}

size_t Communicator::chunk_size(Method method, size_t bytes, size_t usual) const {
  if (tuner_ == nullptr || tuner_version_ < 6) return usual;
  require(tuner_->getChunkSize(tuner_context_, abi::Collective::all_reduce, bytes, method.algorithm,
                               method.protocol, 1, &usual),
          "getChunkSize");
  return usual;
}

void* Communicator::start(Reduction reduction, const void* input, void* output,
                          size_t count) const {
  void* request = nullptr;
  require(collnet_->iallreduce(group_, const_cast<void*>(input), output, count, reduction.type,
                               reduction.op, region_, region_, &request),
          "iallreduce");
  if (request == nullptr)
    throw Failure("NCCL would try again for ever, and test nothing meanwhile");
  return request;
}

bool Communicator::test(void* request) const {
  int done = 0;
  int size = 0;
  require(collnet_->test(request, &done, &size), "test");
  return done != 0;
}

void Communicator::wait(void* request) const {
  await("an all-reduce", [&] { return test(request); });
}

void Communicator::all_reduce(Reduction reduction, void* data, size_t count) const {
  wait(start(reduction, data, data, count));
}

// ---- Data

std::vector<Reduction> all_reductions() {
  std::vector<Reduction> all;
  for (int type = 0; type <= static_cast<int>(DataType::bfloat16); ++type) {
    for (int op = 0; op < nccl_operators; ++op) {
      all.push_back({static_cast<DataType>(type), static_cast<abi::Operator>(op)});
    }
  }
  return all;
}

std::vector<std::byte> random_bits(size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  std::minstd_rand random{std::mt19937{seed}()};
  for (std::byte *at = bytes.data(), *end = at + size; at != end; at += std::min(end - at, 2L)) {
    const auto word = random();
    std::memcpy(at, &word, std::min(end - at, 2L));
  }
  return bytes;
}

std::vector<std::byte> random_values(DataType type, size_t count, uint64_t seed) {
  const size_t size = collective::size_of(type);
  std::vector<std::byte> bytes = random_bits(count * size, seed);
  if (type < DataType::float16) return bytes;
  // The bits of the exponent, but for its last, within a value's top 16.
  const uint16_t exponent = type == DataType::float16   ? 0x7800
                            : type == DataType::float64 ? 0x7fe0
                                                        : 0x7f00;
  auto* const words = reinterpret_cast<uint16_t*>(bytes.data());
  for (size_t top = size / 2 - 1; top < count * size / 2; top += size / 2) {
    words[top] = (words[top] | exponent) & 0xbfff;
  }
  return bytes;
}

// The order is the documented one: the hosts of each group, and then the groups.
std::vector<std::byte> expected_result(Reduction reduction, size_t count, uint64_t seed,
                                       size_t hosts) {
  using collective::Form;
  using Inputs = std::vector<std::vector<std::byte>>;
  const auto reduced = [&](const Inputs& inputs, Form from, Form to) {
    std::vector<const std::byte*> pointers(inputs.size());
    std::ranges::transform(inputs, pointers.begin(), [](const auto& each) { return each.data(); });
    std::vector<std::byte> output(count * collective::size_of(reduction.type, to));
    collective::reduce(reduction, {pointers, from, output.data(), to, count});
    return output;
  };
  const size_t groups = collnet_groups(hosts);
  Inputs partials;
  for (size_t group = 0; group < groups; ++group) {
    Inputs inputs;
    for (size_t host = hosts * group / groups; host < hosts * (group + 1) / groups; ++host) {
      inputs.push_back(random_values(reduction.type, count, seed + host));
    }
    partials.push_back(reduced(inputs, Form::element, Form::partial));
  }
  return reduced(partials, Form::partial, Form::element);
}

}  // namespace weft::test
