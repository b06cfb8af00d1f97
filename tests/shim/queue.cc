// Completion queues, where completions are delayed, shuffled, spoilt and repeated.
#include <algorithm>
#include <cstring>

#include "objects.h"
#include "rules.h"

namespace shim {
namespace {

// Each format is a prefix of the next, and of Completion.
size_t entry_size(fi_cq_format format) {
  switch (format) {
    case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
    default: return sizeof(fi_cq_entry);
  }
}

// While the link is down, only errors and the remains of closed endpoints get through.
bool bring_next_to_front(Queue& queue) {
  if (queue.error_announced) return true;
  std::deque<Queue::Entry>& entries = queue.entries;
  if (entries.empty()) return false;
  const bool up = queue.domain.link() == Link::up;
  if (up && entries.front().polls_to_wait-- <= 0 && entries.front().due <= Clock::now())
    return true;
  const auto urgent = std::find_if(entries.begin(), entries.end(), [&](const Queue::Entry& entry) {
    return entry.overdue || (!up && entry.completion.err != 0);
  });
  if (urgent == entries.end()) return false;
  // What is ahead of it stays ahead, if it may pass at all.
  if (!up) std::rotate(entries.begin(), urgent, urgent + 1);
  return true;
}

// efa can fail a receive that has succeeded. By then its context may be in use again, or freed.
void plan_repeat(Queue& queue, Completion completion) {
  Dice& dice = queue.domain.dice;
  const auto due = faults().repeat(dice);
  if (!due) return;
  if (completion.op_context != nullptr && dice.chance(0.5)) {
    completion.err = completion.prov_errno = FI_EIO;
  }
  queue.repeats.emplace(*due, completion);
}

void release_repeats(Queue& queue) {
  while (!queue.repeats.empty() && queue.repeats.begin()->first <= Clock::now()) {
    const auto due = queue.repeats.extract(queue.repeats.begin());
    queue.entries.push_back({.completion = due.mapped(), .repeated = true});
  }
}

Completion pop(Queue& queue) {
  const Queue::Entry entry = queue.entries.front();
  queue.entries.pop_front();
  if (entry.source != nullptr) return_context(*entry.source, entry.completion.op_context);
  if (!entry.repeated) plan_repeat(queue, entry.completion);
  return entry.completion;
}

ssize_t read_entries(fid_cq* object, void* buffer, size_t count) {
  Queue& queue = Queue::from(object);
  const Visit visit(queue.domain);
  if (const int error = faults().fail(Call::cq_read)) return error;
  faults().throw_if_due();
  check_read(queue);
  check_poll(queue.domain);
  for (Endpoint* endpoint : queue.endpoints) endpoint->progress();
  queue.collect();
  release_repeats(queue);
  queue.domain.late_writes.land(Clock::now());

  size_t read = 0;
  for (; read < count && bring_next_to_front(queue); ++read) {
    if (queue.entries.front().completion.err != 0) {
      if (read > 0) break;
      queue.error_announced = true;
      return -FI_EAVAIL;
    }
    const Completion completion = pop(queue);
    std::memcpy(static_cast<char*>(buffer) + read * queue.entry_size, &completion,
                queue.entry_size);
  }
  return read > 0 ? static_cast<ssize_t>(read) : -FI_EAGAIN;
}

ssize_t read_error(fid_cq* object, fi_cq_err_entry* out, uint64_t /*flags*/) {
  Queue& queue = Queue::from(object);
  const Visit visit(queue.domain);
  if (!bring_next_to_front(queue) || queue.entries.front().completion.err == 0) return -FI_EAGAIN;
  queue.error_announced = false;
  const Completion completion = pop(queue);
  std::memcpy(out, &completion, offsetof(Completion, err_data));
  out->err_data_size = 0;
  return 1;
}

const char* describe_error(fid_cq* /*queue*/, int error, const void* /*data*/, char* buffer,
                           size_t size) {
  const char* words = fi_strerror(error);
  if (buffer != nullptr) std::snprintf(buffer, size, "%s", words);
  return words;
}

int control_queue(fid_t object, int command, void* argument) {
  Queue& queue = Queue::from(object);
  return queue.inner ? fi_control(&queue.inner->fid, command, argument) : -FI_ENOSYS;
}

int close_queue(fid_t object) {
  Queue& queue = Queue::from(object);
  const Visit visit(queue.domain);
  return dispose(queue, "a completion queue");
}

fi_ops queue_base{.size = sizeof(fi_ops), .close = close_queue, .control = control_queue};
fi_ops_cq queue_calls{.size = sizeof queue_calls,
                      .read = read_entries,
                      .readerr = read_error,
                      .strerror = describe_error};

}  // namespace

Queue::Queue(Domain& parent, void* context)
    : Object(FI_CLASS_CQ, &queue_base, context), domain(parent) {
  ops = &queue_calls;
}

void Queue::push(const Completion& completion, const Endpoint* source) {
  Entry entry{completion, source, faults().delay(domain.dice)};
  size_t overtaken = 0;
  if (domain.profile != nullptr || faults().reorder()) {
    if (domain.dice.chance(0.25)) entry.polls_to_wait = 1 + domain.dice.below(2);
    overtaken = domain.dice.below(entries.size() + (error_announced ? 0 : 1));
  }
  entries.insert(entries.end() - overtaken, entry);
  check_room(*this);
}

void Queue::collect() {
  while (inner) {
    struct : Completion {
      uint64_t later_fields[8];
    } entry{};
    ssize_t read = fi_cq_read(inner.get(), &entry, 1);
    if (read == -FI_EAVAIL) read = fi_cq_readerr(inner.get(), &entry, 0);
    if (read != 1) return;
    const auto* context = static_cast<const RealContext*>(entry.op_context);
    if (context != nullptr && context->operation != nullptr) {
      Operation& operation = *context->operation;
      operation.endpoint->complete(operation, entry.err, entry.len, entry.flags, entry.data);
    } else {
      entry.op_context = context != nullptr ? context->callers : nullptr;
      push(entry, nullptr);
    }
  }
}

void Queue::forget(const Endpoint& closed) {
  std::erase(endpoints, &closed);
  lost_an_endpoint |= closed.enabled;
  for (Entry& entry : entries) {
    if (entry.source != &closed && entry.source != nullptr) continue;
    if (entry.source != nullptr) domain.contexts.erase(entry.completion.op_context);
    entry.source = nullptr;
    entry.overdue = true;
  }
}

bool Queue::has_work() const {
  return !entries.empty() || std::any_of(endpoints.begin(), endpoints.end(),
                                         [](const Endpoint* each) { return !each->held.empty(); });
}

int open_queue(fid_domain* parent, fi_cq_attr* attributes, fid_cq** out, void* context) {
  Domain& domain = Domain::from(parent);
  const Visit visit(domain);
  if (const int error = faults().fail(Call::cq_open)) return error;
  auto queue = std::make_unique<Queue>(domain, context);
  queue->size = attributes->size == 0 ? 1024 : attributes->size;
  queue->entry_size = entry_size(attributes->format);
  if (domain.profile == nullptr) {
    fi_cq_attr wish = *attributes;
    if (wish.wait_obj == FI_WAIT_SET) {
      WaitSet& set = WaitSet::from(wish.wait_set);
      set.queue = queue.get();
      wish.wait_set = set.inner.get();
    }
    const int error = real::open(queue->inner, [&](auto inner) {
      return fi_cq_open(domain.inner.get(), &wish, inner, nullptr);
    });
    if (error != 0) return error;
  } else {
    require(attributes->wait_obj == FI_WAIT_NONE, "nothing should sleep on a NIC's queue");
    if (attributes->format == FI_CQ_FORMAT_TAGGED && domain.profile->tag_bits == 0) {
      return -FI_ENOSYS;
    }
  }
  return hand_over(std::move(queue), out);
}

}  // namespace shim
