#include "plugin/lifetime.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "base/log.h"
#include "base/settings_values.h"
#include "fabric/library.h"
#include "host/environment.h"
#include "host/signals.h"
#include "inquiry/query_stream.h"
#include "platform/defaults.h"
#include "plugin/collnet_group.h"
#include "plugin/encryption.h"
#include "plugin/environment.h"
#include "plugin/guard.h"
#include "plugin/startup.h"
#include "report/dump_writer.h"

namespace weft {
namespace {

constexpr int first_table_with_finalize = 11;

enum class Table { network, one_sided };

struct OpenGroup {
  std::unique_ptr<GroupComm> group;
  std::list<QueueSet> queue_sets;

  QueueSet& add_queue_set(int queues) {
    return queue_sets.emplace_back(*group, std::max(queues, 1));
  }
};

struct Life {
  ProtocolGuard protocols;
  Engine engine;
  PrivateGpuQueues gpu_queues;
  std::map<uint64_t, Table> contexts;
  std::map<const QueueSet*, OpenGroup> groups;
  std::map<uint64_t, CollNetRank> collnet_ranks;  // by context
  std::map<const CollNetGroup*, std::unique_ptr<CollNetGroup>> collnet_groups;
};

// None of these has a destructor: NCCL's threads may outlive the static objects.
constinit std::mutex mutex;
constinit std::atomic<Life*> life = nullptr;
constinit uint64_t last_context = 0;
constinit bool exiting = false;
constinit bool declined_one_sided = false;

// The child has the parent's engine without its threads, and must leave it alone.
void forget_in_child() {
  new (&mutex) std::mutex;
  life = nullptr;
}

void wind_down() {
  guarded("exit", [] {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock || life == nullptr) return;
    for (const auto& [name, open] : life.load()->groups) open.group->leave_gpu();
    life.load()->engine.wind_down();
  });
}

// Our threads should serve the application's exit handlers, but must stop before libfabric's
// destructor runs. Libraries' destructors run after those handlers, in the order of their loading.
// It is an object because ThreadSanitizer would call an `atexit` function even after dlclose.
struct ExitHandler {
  ~ExitHandler() {
    exiting = true;
    if (libfabric().came_first) wind_down();
  }
};

// At exit the handlers run before the library's destructor, and at dlclose after it.
void watch_process() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, forget_in_child);
  static const ExitHandler handler;
}

// The program may have started OpenSSL with an exit handler that shuts it down. This handler is
// younger, and so runs first.
void watch_openssl() {
  static const struct Handler {
    ~Handler() { wind_down(); }
  } handler;
}

[[gnu::destructor]] void on_unload() {
  DumpWriter::note_unload();
  if (exiting) {
    if (!libfabric().came_first) wind_down();
    return;
  }
  guarded("unload", [] {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (lock) delete life.exchange(nullptr);
  });
}

Life* start_life(abi::Logger logger, int version) {
  const Libfabric& library = libfabric();
  watch_process();
  // Providers install their handlers when they start, or with the endpoint that start_up tries.
  SignalGuard signals;
  signals.distrust(reinterpret_cast<const void*>(library.strerror));
  Settings settings = read_settings();
  const std::vector<DevicePlan> devices = start_up(settings);
  settings.encrypt = choose_encryption(settings, devices, logger, version);
  // Tables without `finalize` end inside dlclose, which holds the loader's lock while it waits for
  // our threads. The first use of TLS needs that lock, so it must not be left to a query.
  if (version < first_table_with_finalize) QueryTls::prepare();
  auto* const started = new Life{ProtocolGuard(devices), {settings, devices}};
  if (settings.encrypt == Choice::on) watch_openssl();
  return started;
}

// NCCL then remembers the devices that it fused, from one communicator to the next.
bool nccl_keeps_us_loaded() { return nccl_number("NCCL_NET_PLUGIN_REF_COUNT") != 0; }

Life& current_life() {
  Life* const current = life;
  if (current == nullptr) throw Error(Status::invalid_usage, "The plugin has not been initialised");
  return *current;
}

uint64_t add_context(Life& current, Table table, int traffic_class) {
  current.contexts[++last_context] = table;
  current.engine.open_context(last_context, traffic_class);
  return last_context;
}

}  // namespace

uint64_t open_context(abi::Logger logger, int traffic_class, int version) {
  const std::lock_guard lock(mutex);
  log::set_logger(logger);
  if (life == nullptr) life = start_life(logger, version);
  life.load()->protocols.check_again();
  if (std::exchange(declined_one_sided, false)) {
    log::warn(
        "This communicator has none of Weft's one-sided transfers: NCCL offered them to an earlier "
        "one on another network, and asks only once. If it needs them, create it first");
  }
  return add_context(*life, Table::network, traffic_class);
}

uint64_t open_one_sided_context(abi::Logger logger, int version) {
  const std::lock_guard lock(mutex);
  log::set_logger(logger);
  const auto is_network = [](const auto& context) { return context.second == Table::network; };
  if (life != nullptr && std::ranges::any_of(life.load()->contexts, is_network)) {
    prepare_one_sided(version);
    return add_context(*life, Table::one_sided, -1);
  }
  log::info("Leaving one-sided transfers to NCCL, which has not chosen Weft as its network");
  declined_one_sided = true;
  return 0;
}

void close_context(uint64_t context) {
  const std::lock_guard lock(mutex);
  Life* const current = life;
  if (current == nullptr || current->contexts.erase(context) == 0) return;
  current->collnet_ranks.erase(context);
  current->engine.close_context(context);
  if (current->contexts.empty() && !nccl_keeps_us_loaded()) delete life.exchange(nullptr);
}

Engine& engine() { return current_life().engine; }
PrivateGpuQueues& gpu_queues() { return current_life().gpu_queues; }

QueueSet& adopt_group(std::unique_ptr<GroupComm> group, int queues) {
  OpenGroup open{std::move(group)};
  QueueSet& own = open.add_queue_set(queues);
  const std::lock_guard lock(mutex);
  life.load()->groups[&own] = std::move(open);
  return own;
}

QueueSet& add_queue_set(const QueueSet& group, int queues) {
  const std::lock_guard lock(mutex);
  if (life == nullptr || !life.load()->groups.contains(&group)) {
    throw Error(Status::invalid_argument, "The group is not open");
  }
  return life.load()->groups[&group].add_queue_set(queues);
}

void close_group(const QueueSet* group) {
  std::unique_lock lock(mutex);
  if (life == nullptr) return;
  const auto closing = life.load()->groups.extract(group);
  lock.unlock();  // the group ends here, and may wait for its peers
}

CollNetGroup& add_collnet_group() {
  auto group = std::make_unique<CollNetGroup>();
  const std::lock_guard lock(mutex);
  auto& place = current_life().collnet_groups[group.get()];
  return *(place = std::move(group));
}

void close_collnet_group(const CollNetGroup* group) {
  std::unique_lock lock(mutex);
  if (life == nullptr) return;
  const auto closing = life.load()->collnet_groups.extract(group);
  lock.unlock();
}

void add_collnet_rank(uint64_t context, uint64_t communicator) {
  const std::lock_guard lock(mutex);
  current_life().collnet_ranks.try_emplace(context, communicator);
}

CollNetRank* find_collnet_rank(uint64_t context) {
  const std::lock_guard lock(mutex);
  if (life == nullptr) return nullptr;
  const auto found = life.load()->collnet_ranks.find(context);
  return found != life.load()->collnet_ranks.end() ? &found->second : nullptr;
}

// NCCL compares the two texts, with any quotes and spaces that an env file has left in its own.
const char* table_name() {
  static constinit std::array<char, 128> name{};
  const std::string_view wanted = variable("NCCL_NET");
  if (trimmed(wanted).empty() || another_network_is_named() || wanted.size() >= name.size()) {
    return "Libfabric";
  }
  wanted.copy(name.data(), wanted.size());
  return name.data();
}

}  // namespace weft
