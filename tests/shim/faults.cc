#include "faults.h"

#include <rdma/fi_errno.h>
#include <sys/prctl.h>

namespace shim {
namespace {

constexpr auto never = Clock::time_point::max();

size_t hash(std::string_view spelling) { return std::hash<std::string_view>{}(spelling); }

}  // namespace

bool NicName::is(std::string_view spelling) const {
  return spelling == "all" || spelling == name || spelling == std::to_string(number);
}

Faults::Faults() {
  for (const char* name :
       {"SHIM_CHAOS", "SHIM_EAGAIN", "SHIM_REFUSE", "SHIM_ERROR", "SHIM_DELAY", "SHIM_DELAY_US",
        "SHIM_TWICE", "SHIM_REORDER", "SHIM_FAIL", "SHIM_CUT_SILENT", "SHIM_CUT_AFTER",
        "SHIM_CUT_MS", "SHIM_CUT", "SHIM_CUT_IN_READ", "SHIM_THROW"}) {
    if (!variable(name).empty()) set(name, variable(name));
  }
}

void Faults::set(std::string_view name, std::string_view value) {
  const auto up_to = [&](double most) { return value.empty() ? 0 : number(name, value, 0, most); };
  if (name == "SHIM_EAGAIN") return eagain_.set(up_to(1));
  if (name == "SHIM_REFUSE") return refuse_.set(up_to(1));
  if (name == "SHIM_ERROR") return error_.set(up_to(1));
  if (name == "SHIM_DELAY") return delay_.set(up_to(1));
  if (name == "SHIM_TWICE") return twice_.set(up_to(1));
  if (name == "SHIM_DELAY_US") return delay_us_.set(up_to(1e9));
  if (name == "SHIM_REORDER") return reorder_.set(up_to(1) != 0);
  if (name == "SHIM_FAIL") return set_failure(value);
  if (name == "SHIM_CUT_SILENT") return cut_silent_.set(up_to(1) != 0);
  if (name == "SHIM_CUT_MS") return cut_ms_.set(up_to(1e9));
  if (name == "SHIM_THROW") return throwing_thread_.set(value.empty() ? 0 : hash(value));
  if (name == "SHIM_CUT_IN_READ") return cut_awaits_read_.set(up_to(1) != 0);
  if (name == "SHIM_CUT_AFTER") {
    cut_after_.set(up_to(1e15));
    return arm_cut();
  }
  if (name == "SHIM_CUT") {
    arm_cut();
    return cut_nic_.set(value.empty() ? 0 : hash(value));
  }
  require(name == "SHIM_CHAOS", "{} is not a fault", name);
  for (auto* rate : {&eagain_, &refuse_, &error_, &delay_, &twice_}) rate->set(0);
  cut_nic_.set(0);
  if (value == "benign" || up_to(1) != 0) draw_chaos(value == "benign");
}

void Faults::draw_chaos(bool benign) {
  Dice dice(0);
  const auto sometimes = [&](double most) {
    return dice.chance(0.5) ? most * (1 + dice.below(100)) / 100 : 0;
  };
  eagain_.set(sometimes(0.5));
  delay_.set(sometimes(0.1));
  reorder_.set(dice.chance(0.5));
  twice_.set(sometimes(0.2));
  if (benign) return;
  refuse_.set(sometimes(0.005));
  error_.set(sometimes(0.01));
  if (dice.chance(0.5)) return;
  cut_silent_.set(dice.chance(0.5));
  cut_ms_.set(2 + dice.below(199));
  cut_after_.set(1 + dice.below(100));
  set("SHIM_CUT", "any");
}

void Faults::set_failure(std::string_view value) {
  failure_.set(0);
  if (value.empty()) return;
  std::vector<std::string> parts = split(value, ':');
  require(parts.size() == 2 || parts.size() == 3, "SHIM_FAIL={} is not CALL:N[+][:ERRNO]", value);
  failing_call_.set(count_named(parts[0]));
  require(failing_call_ <= Call::any, "SHIM_FAIL: {} is not a call", parts[0]);
  failure_lasts_.set(parts[1].ends_with('+'));
  if (failure_lasts_) parts[1].pop_back();
  calls_to_failure_.set(number("SHIM_FAIL", parts[1], 1, 1e15));
  failure_.set(parts.size() == 3 ? number("SHIM_FAIL", parts[2], 1, 4095) : FI_EIO);
}

int Faults::fail(Call call) {
  counter(call).add(1);
  if (call != Call::cq_read) counter(Call::any).add(1);
  const bool meant = failing_call_ == call || (failing_call_ == Call::any && call != Call::cq_read);
  if (failure_ == 0 || !meant) return 0;
  const long left = calls_to_failure_.add(-1);
  if (left > 0 || (left < 0 && !failure_lasts_)) return 0;
  counter(Count::faults).add(1);
  return -failure_;
}

int Faults::refuse(Call call, Dice& dice) {
  if (const int error = fail(call)) return error;
  if (strikes(eagain_, dice)) return -FI_EAGAIN;
  return strikes(refuse_, dice) ? -FI_EIO : 0;
}

Clock::time_point Faults::delay(Dice& dice) const {
  if (!strikes(delay_, dice)) return {};
  return Clock::now() + std::chrono::microseconds(dice.below(delay_us_ + 1));
}

std::optional<Clock::time_point> Faults::repeat(Dice& dice) const {
  if (!strikes(twice_, dice)) return std::nullopt;
  return Clock::now() + std::chrono::microseconds(dice.below(delay_us_ + 1));
}

bool Faults::strikes(double probability, Dice& dice) {
  if (!dice.chance(probability)) return false;
  counter(Count::faults).add(1);
  return true;
}

void Faults::arm_cut() {
  transmits_to_cut_.set(cut_after_);
  cut_since_.set(cut_after_ == 0 ? Clock::now() : never);
}

bool Faults::is_cut_nic(const NicName& nic) const {
  if (cut_nic_ == 0) return false;
  return cut_nic_ == hash(nic.name) || cut_nic_ == hash(std::to_string(nic.number)) ||
         cut_nic_ == hash("all");
}

void Faults::count_transmit(const NicName& nic) {
  const bool open_choice = cut_nic_ == hash("any");
  if ((!open_choice && !is_cut_nic(nic)) || transmits_to_cut_.add(-1) != -1) return;
  if (open_choice) cut_nic_.set(hash(nic.name));
  if (open_choice || cut_after_ > 0) cut_since_.set(Clock::now());
  counter(Count::faults).add(1);
}

bool Faults::breaks_read(const NicName& nic) {
  if (!cut_awaits_read_.exchange(false)) return false;
  cut_since_.set(Clock::now());
  cut_nic_.set(hash(nic.name));
  counter(Count::faults).add(1);
  return true;
}

void Faults::throw_if_due() {
  if (throwing_thread_ == 0) return;
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  if (throwing_thread_ != hash(name) || throwing_thread_.exchange(0) == 0) return;
  counter(Count::faults).add(1);
  throw std::bad_alloc();
}

Link Faults::link(const NicName& nic) const {
  const Clock::time_point since = cut_since_;
  if (since == never || !is_cut_nic(nic)) return Link::up;
  if (cut_ms_ != 0 && Clock::now() - since > std::chrono::milliseconds(cut_ms_)) return Link::up;
  return cut_silent_ ? Link::silent : Link::failing;
}

Faults& faults() {
  static Faults all;
  return all;
}

}  // namespace shim
