#include "simulation/fabric.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::sim {
namespace {

using Kind = Fabric::Transfer::Kind;

bool contains(std::span<const std::byte> whole, uint64_t address, size_t size) {
  const uint64_t offset = address - reinterpret_cast<uintptr_t>(whole.data());
  return offset <= whole.size() && size <= whole.size() - offset;
}

// Otherwise it succeeds as soon as its bytes are copied, as on a socket.
bool waits_for_delivery(const Fabric::Transfer& transfer) {
  return transfer.kind == Kind::read ||
         (transfer.flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0;
}

}  // namespace

Fabric::Domain& Fabric::open_domain(const fi_fabric_attr* attributes) {
  return domains_.emplace_back(plugs_.at(attributes));
}

size_t Fabric::open_endpoint(Domain& domain) {
  endpoints_.push_back({&domain, domain.port});
  return endpoints_.size() - 1;
}

// What it had begun to send is either lost or left on the wire.
void Fabric::close_endpoint(size_t number) {
  if (endpoints_[number].events != nullptr) return close_connection(number);
  for (Transfer& transfer : transfers_) {
    if (transfer.from != number) continue;
    const bool stays = !transfer.landed && transfer.kind != Kind::read && dice_.one_in(2);
    if (stays) keep_copy(transfer);
    transfer.landed |= !stays;
    transfer.owes_completion = transfer.awaits_doorbell = false;
  }
  endpoints_[number].domain = nullptr;
  endpoints_[number].receives.clear();
}

uint64_t Fabric::open_region(Domain& domain, std::span<std::byte> memory, uint64_t access) {
  regions_[++last_key_] = {&domain, memory, access};
  return last_key_;
}

void Fabric::check_local(const Endpoint& endpoint, std::span<std::byte> buffer,
                         void* descriptor) const {
  require(endpoint.domain != nullptr, "a post on a closed endpoint");
  if (endpoint.events != nullptr) {
    return require(endpoint.connected, "a post on an endpoint that has not connected");
  }
  const auto found = regions_.find(reinterpret_cast<uintptr_t>(descriptor));
  require(
      found != regions_.end() && found->second.domain == endpoint.domain &&
          contains(found->second.memory, reinterpret_cast<uintptr_t>(buffer.data()), buffer.size()),
      "a post of memory that its descriptor does not cover");
}

ssize_t Fabric::post(Transfer transfer, void* descriptor) {
  check_local(endpoints_[transfer.from], transfer.buffer, descriptor);
  const bool refused = dice_.one_in(faults.refusal_odds);
  transfer.awaits_doorbell = (transfer.flags & FI_MORE) != 0 && !refused;
  for (Transfer& earlier : transfers_) {
    // cxi refuses a post to a peer that is short of room, and rings no doorbell then.
    if (earlier.from != transfer.from || (refused && earlier.to != transfer.to)) continue;
    earlier.awaits_doorbell &= transfer.awaits_doorbell;
  }
  if (refused) return -FI_EAGAIN;
  ++requests_;
  doorbells_ += !transfer.awaits_doorbell;
  if (const Endpoint& source = endpoints_[transfer.from]; source.events) transfer.to = source.peer;
  tamper(transfer);
  add(std::move(transfer));
  return 0;
}

void Fabric::add(Transfer transfer) {
  transfer.serial = ++last_serial_;
  transfer.due = clock_() + delay;
  transfers_.push_back(std::move(transfer));
}

ssize_t Fabric::post(size_t endpoint, Receive receive, void* descriptor) {
  check_local(endpoints_[endpoint], receive.buffer, descriptor);
  if (dice_.one_in(faults.refusal_odds) || endpoints_[endpoint].ended) return -FI_EAGAIN;
  endpoints_[endpoint].receives.push_back(receive);
  return 0;
}

void Fabric::check_doorbells(const Domain& polled) const {
  for (const Transfer& transfer : transfers_) {
    require(!transfer.awaits_doorbell || endpoints_[transfer.from].domain != &polled,
            "a poll while a post waits for its doorbell");
  }
}

void Fabric::cancel(size_t endpoint, void* context) {
  Endpoint& owner = endpoints_[endpoint];
  if (std::erase_if(owner.receives, [&](auto& receive) { return receive.context == context; })) {
    complete(*owner.domain, {.op_context = context, .err = FI_ECANCELED});
  }
}

void Fabric::complete(Domain& domain, const fi_cq_err_entry& entry) {
  domain.queue.entries.push_back(entry);
  if (!dice_.one_in(faults.repeat_odds)) return;
  repeats_.emplace_back(&domain, entry);
  if (entry.op_context != nullptr && dice_.one_in(2)) repeats_.back().second.err = FI_EIO;
}

bool Fabric::has_completions() const {
  return std::ranges::any_of(domains_, [](const Domain& domain) {
    return !domain.port->dead && !domain.queue.entries.empty();
  });
}

bool Fabric::step() {
  if (!repeats_.empty() && dice_.one_in(8)) {
    std::swap(repeats_[dice_.below(repeats_.size())], repeats_.back());
    repeats_.back().first->queue.entries.push_back(repeats_.back().second);
    repeats_.pop_back();
    return true;
  }
  const size_t count = transfers_.size();
  const size_t first = count > 0 ? dice_.below(count) : 0;
  for (size_t i = 0; i < count; ++i) {
    Transfer& transfer = transfers_[(first + i) % count];
    const Outcome outcome = advance(transfer);
    if (outcome == Outcome::over) {
      std::swap(transfer, transfers_.back());
      transfers_.pop_back();
    }
    if (outcome != Outcome::blocked) return true;
  }
  return false;
}

void Fabric::keep_copy(Transfer& transfer) const {
  on_touch(transfer.buffer);
  transfer.copy = std::vector(transfer.buffer.begin(), transfer.buffer.end());
  transfer.buffer = transfer.copy;
}

Fabric::Outcome Fabric::end(Transfer& transfer, int error) {
  if (std::exchange(transfer.owes_completion, false)) {
    complete(*endpoints_[transfer.from].domain, {.op_context = transfer.context, .err = error});
  }
  return Outcome::over;
}

Fabric::Outcome Fabric::advance(Transfer& transfer) {
  if (transfer.awaits_doorbell) return Outcome::blocked;
  if (transfer.landed && !transfer.owes_completion) return Outcome::over;
  if (transfer.owes_completion && dice_.one_in(faults.error_odds)) return end(transfer, FI_EIO);
  if (transfer.owes_completion && endpoints_[transfer.from].ended)
    return end(transfer, FI_ENOTCONN);
  if (transfer.owes_completion && !waits_for_delivery(transfer)) {
    if (must_wait_its_turn(transfer, false)) return Outcome::blocked;
    keep_copy(transfer);
    end(transfer, 0);
    return Outcome::moved;
  }
  if (clock_() < transfer.due || must_wait_its_turn(transfer, true)) return Outcome::blocked;
  const bool connected = endpoints_[transfer.from].events != nullptr;
  const Port& source = *endpoints_[transfer.from].port;
  Endpoint* target = transfer.to < endpoints_.size() ? &endpoints_[transfer.to] : nullptr;
  if (target == nullptr || source.cut || target->port->cut || (target->port->dead && !connected) ||
      source.network != target->port->network) {
    // A write that has failed may still be on the wire.
    if (faults.cuts_are_silent || connected || !transfer.owes_completion) return Outcome::blocked;
    const bool stays = !transfer.landed && transfer.kind == Kind::write && dice_.one_in(2);
    if (stays) keep_copy(transfer);
    end(transfer, FI_EHOSTUNREACH);
    return stays ? Outcome::moved : Outcome::over;
  }
  if (transfer.landed) return end(transfer, 0);
  if (connected && target->domain == nullptr && transfer.kind != Kind::end) {
    end_connection(endpoints_[transfer.from]);
    for (Transfer& unsent : transfers_) {
      if (unsent.from == transfer.to && unsent.kind != Kind::end) unsent.landed = true;
    }
  }
  if (target->domain == nullptr || target->ended) return end(transfer, FI_ENOTCONN);
  if (transfer.kind >= Kind::call) return land_signal(transfer, *target);
  return transfer.kind < Kind::write ? land_message(transfer, *target)
                                     : land_rma(transfer, *target);
}

Fabric::Outcome Fabric::land_message(Transfer& transfer, Endpoint& target) {
  const uint64_t tag = transfer.kind == Kind::tagged ? transfer.key : untagged;
  const auto receive = std::ranges::find(target.receives, tag, &Receive::tag);
  if (receive == target.receives.end()) return Outcome::blocked;
  const std::span<const std::byte> bytes = transfer.buffer;
  on_touch(bytes);
  require(bytes.size() <= receive->buffer.size(), "a message is longer than its receive");
  on_touch(receive->buffer.first(bytes.size()));
  std::ranges::copy(bytes, receive->buffer.begin());
  complete(*target.domain, {.op_context = receive->context, .flags = FI_RECV, .len = bytes.size()});
  target.receives.erase(receive);
  transfer.landed = true;
  return Outcome::moved;
}

Fabric::Outcome Fabric::land_rma(Transfer& transfer, Endpoint& target) {
  const size_t size = transfer.buffer.size();
  const auto region = regions_.find(transfer.key);
  const uint64_t access = transfer.kind == Kind::read ? FI_REMOTE_READ : FI_REMOTE_WRITE;
  if (region == regions_.end() || region->second.domain != target.domain ||
      (region->second.access & access) == 0 ||
      !contains(region->second.memory, transfer.address, size)) {
    return end(transfer, FI_EINVAL);
  }
  const unsigned half = transfer.halves_left == 3 ? 1 + dice_.below(2) : transfer.halves_left;
  const size_t offset = half == 1 ? 0 : size / 2;
  const size_t length = half == 1 ? size / 2 : size - size / 2;
  const std::span theirs(reinterpret_cast<std::byte*>(transfer.address) + offset, length);
  on_touch(theirs);
  on_touch(transfer.buffer);
  if (transfer.kind == Kind::read) {
    std::ranges::copy(theirs, transfer.buffer.begin() + offset);
  } else {
    std::ranges::copy(transfer.buffer.subspan(offset, length), theirs.begin());
  }
  transfer.halves_left &= ~half;
  transfer.landed = transfer.halves_left == 0;
  if (transfer.landed && (transfer.flags & FI_REMOTE_CQ_DATA) != 0 && !faults.loses_arrivals) {
    const Nic& nic = *target.domain->nic;
    const bool wide = nic.info->domain_attr->cq_data_size == 8;
    complete(*target.domain, {.flags = FI_REMOTE_WRITE,
                              .len = nic.quirks->write_lengths ? size : 0,
                              .data = wide ? transfer.data : static_cast<uint32_t>(transfer.data)});
  }
  return Outcome::moved;
}

}  // namespace weft::sim
