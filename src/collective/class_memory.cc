#include "collective/class_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "base/random.h"
#include "base/settings_values.h"
#include "host/files.h"
#include "report/dump_store.h"

namespace weft::collective {

ClassMemory::ClassMemory(std::vector<std::string> addresses) {
  std::ranges::sort(addresses);
  std::string all;
  for (const std::string& address : addresses) all += address + ' ';
  key_ = std::hash<std::string>{}(all);
}

std::string ClassMemory::file_in(const std::string& store) const {
  return format("{}/paths/{:02x}", store, key_ % 256);
}

// The file is one line, like "5be1c0de5be1c0de 300us".
std::chrono::microseconds ClassMemory::recall() const try {
  const auto words = fields(read_input(file_in(choose_dump_store()), 100), " \n");
  const bool is_ours = words.size() == 2 && leading_number<uint64_t>(words[0], 16) == key_;
  return is_ours ? parse_time(words[1]).value_or(0us) : 0us;
} catch (const Error&) {
  return 0us;
}

// Hosts that share a home directory all write the file at once.
void ClassMemory::keep(std::chrono::microseconds round_trip) const try {
  const std::string store = choose_dump_store();
  open_dump_store(store);
  open_dump_store(store + "/paths");
  const std::string draft = format("{}.{:x}", file_in(store), random_token());
  std::ofstream(draft) << format("{:x} {}us\n", key_, round_trip.count());
  std::error_code failure;
  std::filesystem::rename(draft, file_in(store), failure);
  if (!failure) return;
  std::filesystem::remove(draft);
  throw std::system_error(failure);
} catch (const std::runtime_error& error) {
  log::info("The class of path will not be remembered: {}", error.what());
}

}  // namespace weft::collective
