// Which faults are due. A test may change them while it runs.
#pragma once

#include <optional>

#include "settings.h"

namespace shim {

enum class Link { up, failing, silent };

// A NIC as SHIM_CUT may spell it.
struct NicName {
  std::string name;
  int number = -1;  // under a profile

  bool is(std::string_view spelling) const;
};

class Faults {
 public:
  Faults();
  void set(std::string_view name, std::string_view value);

  // Counts a call, and gives the negative error with which it must fail, or 0.
  int fail(Call call);
  // The same for a post, which has more ways to fail.
  int refuse(Call call, Dice& dice);
  bool spoil(Dice& dice) const { return strikes(error_, dice); }
  // Until when something is to be held back; mostly the distant past.
  Clock::time_point delay(Dice& dice) const;
  // When a completion is to come once more, if at all.
  std::optional<Clock::time_point> repeat(Dice& dice) const;
  bool reorder() const { return reorder_; }

  // Throws once, if this is the thread that SHIM_THROW names.
  void throw_if_due();

  void count_transmit(const NicName& nic);
  // Whether a cut starts under the read that this NIC is about to make for a receive.
  bool breaks_read(const NicName& nic);
  Link link(const NicName& nic) const;

 private:
  static bool strikes(double probability, Dice& dice);
  void draw_chaos(bool benign);
  void set_failure(std::string_view value);
  bool is_cut_nic(const NicName& nic) const;
  void arm_cut();

  Relaxed<double> eagain_, refuse_, error_, delay_, twice_;
  Relaxed<long> delay_us_ = 2000;
  Relaxed<bool> reorder_;

  Relaxed<Call> failing_call_;
  Relaxed<long> calls_to_failure_;
  Relaxed<bool> failure_lasts_;
  Relaxed<int> failure_;  // 0 for none

  Relaxed<size_t> throwing_thread_;  // the hash of its name; 0 for none

  Relaxed<bool> cut_awaits_read_;
  Relaxed<size_t> cut_nic_;  // the hash of its spelling; 0 for none
  Relaxed<bool> cut_silent_;
  Relaxed<long> cut_after_, cut_ms_;
  Relaxed<long> transmits_to_cut_;
  Relaxed<Clock::time_point> cut_since_;
};

Faults& faults();

}  // namespace shim
