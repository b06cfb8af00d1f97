// usage: ring-job DIRECTORY RANKS REACH
// One rank of a job that computes and communicates in turns, until it is ended. Each step sends to
// the REACH next ranks and receives from the REACH before. RANK is its number, and the handles go
// through DIRECTORY, where the file "running.RANK" appears after a few steps.
//
// SIGUSR1 makes it compute for longer, and SIGUSR2 for ever. SIGHUP makes it close its connections
// in the middle of a step. After a failure it stays, as a real job does until its launcher notices.
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <thread>

#include "host/environment.h"
#include "host/files.h"
#include "tools/loaded_plugin.h"
#include "tools/output.h"
#include "tools/tensors.h"

namespace weft {
namespace {

constexpr size_t message_size = 256 << 10;
constexpr Time usual_work = 60ms;
constexpr Time late_work = 300ms;

volatile sig_atomic_t last_signal = 0;

struct Neighbours {
  explicit Neighbours(const LoadedPlugin& plugin) : duplex(plugin, 0, out, in) {
    fill_with(Contents::random, out, 1);  // which cannot be compressed, and so loads the rails
  }

  std::vector<std::byte> out = std::vector<std::byte>(message_size);
  std::vector<std::byte> in = out;
  Duplex duplex;
  NetHandle theirs{};
};

// It sleeps rather than spins, since a whole job shares the processors of one small machine.
void until(const auto& done) {
  for (; !done(); std::this_thread::sleep_for(2ms)) {
    if (last_signal == SIGHUP) throw std::runtime_error("told to abort");
  }
}

void publish(const std::string& path, std::string_view bytes) {
  std::ofstream(path + ".part") << bytes;
  std::filesystem::rename(path + ".part", path);
}

void connect(std::deque<Neighbours>& all, const std::string& directory, int rank, int ranks) {
  const auto path = [&](int owner, size_t i) { return format("{}/{}.{}", directory, owner, i); };
  for (size_t i = 0; i < all.size(); ++i) {
    publish(path(rank, i),
            {reinterpret_cast<const char*>(&all[i].duplex.handle()), sizeof(NetHandle)});
  }
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string theirs = path((rank + i + 1) % ranks, i);
    until([&] { return read_file(theirs).has_value(); });
    std::memcpy(&all[i].theirs, read_file(theirs).value_or("").data(), sizeof(NetHandle));
    until([&] { return all[i].duplex.try_connect(all[i].theirs); });
  }
}

void exchange(std::deque<Neighbours>& all) {
  std::vector<void*> requests;
  for (Neighbours& each : all) {
    void* request = nullptr;
    until([&] { return (request = each.duplex.try_receive(0, message_size)) != nullptr; });
    requests.push_back(request);
    until([&] { return (request = each.duplex.try_send(0, message_size)) != nullptr; });
    requests.push_back(request);
  }
  until([&] {
    std::erase_if(requests, [&](void* request) { return all[0].duplex.test(request).has_value(); });
    return requests.empty();
  });
}

void run(const std::string& directory, int ranks, int reach) {
  const int rank = std::stoi(std::string(variable("RANK")));
  const LoadedPlugin plugin(std::string(variable("TEST_PLUGIN")));
  std::deque<Neighbours> all;
  for (int i = 0; i < reach; ++i) all.emplace_back(plugin);
  try {
    connect(all, directory, rank, ranks);
    for (size_t step = 0; last_signal != SIGUSR2; ++step) {
      std::this_thread::sleep_for(last_signal == SIGUSR1 ? late_work : usual_work);
      exchange(all);
      if (step == 4) publish(format("{}/running.{}", directory, rank), "");
    }
  } catch (const std::exception& error) {
    complain(error.what());
  }
  if (last_signal == SIGHUP) all.clear();
  for (;;) pause();
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  alarm(120);
  for (const int number : {SIGUSR1, SIGUSR2, SIGHUP}) {
    std::signal(number, [](int caught) { weft::last_signal = caught; });
  }
  try {
    weft::prepare_for_plugin();
    weft::run(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  } catch (const std::exception& error) {
    weft::complain(error.what());
  }
  return 1;
}
