#include "plugin/profiler_life.h"

#include <dlfcn.h>
#include <pthread.h>

#include <mutex>

#include "base/log.h"
#include "base/settings_table.h"
#include "host/environment.h"
#include "host/gpu.h"
#include "inquiry/watch.h"
#include "platform/defaults.h"
#include "plugin/guard.h"
#include "plugin/nccl_library.h"
#include "report/communicators.h"

namespace weft {

constinit KernelTimes kernel_times;

namespace {

// None of these has a destructor: NCCL's threads may outlive the static objects.
constinit std::mutex watch_mutex;
constinit Watch* watch = nullptr;
constinit size_t open_logs = 0;

// The child has the parent's watch without its threads, and must leave it alone.
void forget_watch_in_child() {
  new (&watch_mutex) std::mutex;
  watch = nullptr;
  open_logs = 0;
}

// At exit there may be communicators left, whose threads still write to the logs.
[[gnu::destructor]] void on_profiler_unload() {
  DumpWriter::note_unload();
  guarded("unload", [] {
    const std::unique_lock lock(watch_mutex, std::try_to_lock);
    if (!lock) return;
    delete std::exchange(watch, nullptr);
    if (open_logs == 0) free_logs();
  });
}

// NCCL has made the communicator's GPU the current one of this thread.
std::string current_gpu() {
  try {
    const std::optional<int> ordinal = gpu_driver() ? gpu_driver()->gpu_in_use() : std::nullopt;
    if (!ordinal) return "";
    for (const Gpu& gpu : gpu_driver()->gpus()) {
      if (gpu.ordinal == *ordinal) return gpu.bus_id;
    }
  } catch (const Error& error) {
    log::info("`weft why` will not name this rank's GPU: {}", error.what());
  }
  return "";
}

// Like 22703, or 0 if the code that holds `logger` does not tell.
int nccl_version(abi::Logger logger) {
  void* const symbol = nccl_function(logger, "ncclGetVersion");
  int version = 0;
  if (symbol != nullptr) reinterpret_cast<Status (*)(int*)>(symbol)(&version);
  return version;
}

}  // namespace

std::optional<size_t> start_recording(CommunicatorReport communicator, int& mask, int table_version,
                                      abi::Logger logger) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, forget_watch_in_child);
  const std::lock_guard lock(watch_mutex);
  log::set_logger(logger);
  if (watch == nullptr) {
    // If the network has started, it has already warned of bad values.
    const Settings settings =
        StatsServer::count() > 0 ? survey_settings().settings : read_settings();
    mask = 0;
    // RCCL's events have not been checked against these tables.
    if (!settings.profiler || is_rccl()) return std::nullopt;
    watch = new Watch(settings);
    kernel_times.start(&mask, settings.kernel_times, table_version >= 5);
  }
  kernel_times.admit(communicator);
  communicator.gpu = current_gpu();
  const size_t place = open_log(communicator);
  ++open_logs;
  return place;
}

void stop_recording(OperationLog& log) {
  const std::lock_guard lock(watch_mutex);
  if (log.is_closed()) return;
  log.close();
  if (--open_logs == 0) delete std::exchange(watch, nullptr);
}

void offer_profiler(abi::Logger logger) {
  constexpr const char* name = "NCCL_PROFILER_PLUGIN";
  log::set_logger(logger);
  const int version = nccl_version(logger);
  if (version / 100 != 227 || !variable(name).empty()) return;
  if (!survey_settings().settings.profiler || is_rccl()) return;
  if (has_default_plugin("libnccl-profiler.so")) return;
  Dl_info own{};
  if (dladdr(&kernel_times, &own) == 0) return;
  // Before 2.27.5 NCCL takes no path, and so it has found the network by the file's name too.
  const std::string path = own.dli_fname;
  set_variable(name, version < 22705 ? path.substr(path.rfind('/') + 1) : path,
               "NCCL 2.27 finds Weft's profiler only by name");
}

}  // namespace weft
