#include "nic/copier.h"

#include "base/log.h"
#include "base/rounding.h"

namespace weft {
namespace {

constexpr unsigned bounce_buffers = 16;

}  // namespace

Copier::Copier(std::deque<Rail>& rails, Registrar& registrar, const Tuning& tuning,
               const AwakeClock& clock)
    : rails_(rails),
      clock_(clock),
      timeout_(tuning.peer_timeout),
      buffer_size_(round_up(tuning.offer.eager_max, wire::chunk_alignment)),
      pages_(bounce_buffers * buffer_size_),
      region_(registrar, {.memory = {pages_.data(), pages_.size()}, .readable = true}) {
  for (unsigned buffer = 0; buffer < bounce_buffers; ++buffer) free_buffers_.push_back(buffer);
}

void Copier::start(NicCopy& copy, const Rail& rail) {
  copy.rail_ = rail.index();
  copy.started_at_ = clock_.now();
  waiting_.push_back(copy);
  post_waiting();
}

void Copier::post_waiting() {
  for (NicCopy& copy : waiting_) {
    if (free_buffers_.empty()) return;
    SharedEndpoint* endpoint = rails_[copy.rail_].shared_endpoint();
    endpoint != nullptr ? post(copy, *endpoint) : failed_.push_back(copy);
  }
}

void Copier::post(NicCopy& copy, SharedEndpoint& endpoint) {
  std::byte* const buffer = pages_.data() + free_buffers_.back() * buffer_size_;
  std::memcpy(buffer, copy.bytes_.data(), copy.bytes_.size());
  copy.bounce_buffer_ = free_buffers_.back();
  free_buffers_.pop_back();
  copy.posted_at_ = clock_.now();
  posted_.push_back(copy);

  Rail& rail = rails_[copy.rail_];
  NicCopy::Read& read = copy.read_;
  read.copy = &copy;
  read.data = copy.target_;
  read.size = copy.bytes_.size();
  read.descriptor = copy.region_->descriptor(rail.lane(0).index());
  rail.read_locally(*this, read, endpoint, region_, buffer);
}

void Copier::on_read_ended(Rail& rail, const Event& event) {
  NicCopy& copy = *static_cast<NicCopy::Read*>(event.op)->copy;
  free_buffers_.push_back(*std::exchange(copy.bounce_buffer_, std::nullopt));
  if (event.type == Event::Type::failed) rail.count_error();
  if (event.type == Event::Type::done || copy.abandoned_) {
    copy.owner_.on_copy_ended(copy, event.type == Event::Type::done ? &rail : nullptr);
  } else {
    failed_.push_back(copy);
  }
  post_waiting();
}

void Copier::abandon(NicCopy& copy) {
  copy.abandoned_ = true;
  if (!copy.bounce_buffer_) copy.owner_.on_copy_ended(copy, nullptr);
}

void Copier::tick(Time now) {
  for (const NicCopy& copy : posted_) {
    rails_[copy.rail_].retire_if_overdue(copy.read_, copy.posted_at_, now);
  }
  for (NicCopy& copy : failed_) {
    if (now - copy.started_at_ > 5s && !std::exchange(warned_, true)) {
      log::warn("Rail {} cannot copy a message into the GPU; it and the others are tried in turn",
                rails_[copy.rail_].nic().name);
    }
    copy.rail_ = (copy.rail_ + 1) % rails_.size();
    rails_[copy.rail_].want_open();
    if (timeout_ > Time{} && now - copy.started_at_ > timeout_) {
      abandon(copy);
    } else {
      waiting_.push_back(copy);
    }
  }
  post_waiting();
}

}  // namespace weft
