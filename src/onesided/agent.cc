// The thread that does a group's work.
#include <poll.h>

#include "onesided/group.h"

namespace weft::onesided {
namespace {

// How long it polls after the last sign of work, and how it waits beyond that for a slow rank.
constexpr Time spin = 1ms;
constexpr timespec short_sleep{0, 200'000};

}  // namespace

void Group::run() {
  Bell& bell = mailbox_->bell;
  auto last_work = SteadyClock::now();
  while (!stopping_) {
    if (work()) last_work = SteadyClock::now();
    if (SteadyClock::now() - last_work < spin) {
      std::this_thread::yield();
      continue;
    }
    bell.set_dozing(true);
    Lock lock(mutex_);
    const bool idle = busy_.empty();
    lock.unlock();
    pollfd source{bell.descriptor(), POLLIN, 0};
    if (mailbox_->empty() && ppoll(&source, 1, idle ? nullptr : &short_sleep, nullptr) > 0) {
      bell.silence();
      last_work = SteadyClock::now();
    }
    bell.set_dozing(false);
  }
}

bool Group::work() {
  device_.poll();
  const Lock lock(mutex_);
  bool moved = read_mail();
  for (Member& member : busy_) {
    try {
      moved |= member.advance();
      if (member.busy() && member.check()) give_up_on(member);
    } catch (const Error& error) {
      member.fail(error);
    } catch (const std::exception& error) {
      member.fail(Error(Status::system_error, "{}", error.what()));
    }
    if (!member.busy()) member.unlink();
  }
  return moved;
}

// What the rank sent before it went is used first.
void Group::give_up_on(Member& member) {
  read_mail();
  member.advance();
  const auto error = member.check();
  if (!error || !member.busy()) return;
  lost_a_rank_ = true;
  member.fail(*error);
}

bool Group::read_mail() {
  mailbox_->take(mail_);
  for (const Mailbox::Notice& mail : mail_) on_notice(mail);
  return !mail_.empty();
}

void Group::on_notice(const Mailbox::Notice& mail) {
  wire::Bytes bytes(mail.bytes.data(), mail.size);
  const auto notice = wire::take<Notice>(bytes);
  if (!notice || notice->rank >= members_.size()) return;
  Member& member = members_[notice->rank];
  if (notice->kind == Notice::Kind::joined || notice->kind == Notice::Kind::holds) {
    Receiver*& end = notice->kind == Notice::Kind::holds ? holder_ : member.in;
    if (end != nullptr || member.failure() || std::erase(accepted_, mail.from) == 0) return;
    end = mail.from;
    if (end == member.in) member.on_reply();
    return;
  }
  if (mail.from != member.in) return;
  if (!member.linked()) busy_.push_back(member);

  if (notice->kind == Notice::Kind::registered) {
    const uint64_t index = notice->source.segment;
    if (index <= last_index_) member.on_reply();
    if (index != last_index_ + 1 && !rounds_.contains(index)) return;
    Round& news = round(index);
    news.heard[notice->rank] = true;
    news.sizes[notice->rank] = notice->size;
    if (notice->ok == 0) news.failed_rank = notice->rank;
  } else if (!member.on_notice(*notice)) {
    member.fail(Error(Status::remote_error, "Rank {} sent a malformed notice", notice->rank));
  }
}

}  // namespace weft::onesided
