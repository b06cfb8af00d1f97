#include "fabric/trial.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <chrono>
#include <cstring>

#include "base/random.h"
#include "fabric/compat.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

// Both must pass before a NIC is given up, so that a process that was stopped does not blame it.
constexpr std::chrono::seconds time_to_complete(2);
constexpr int polls_to_complete = 10'000;

template <class Value>
Value option(const Endpoint& endpoint, int name, Value otherwise) {
  Value value{};
  size_t size = sizeof value;
  const int result = fi_getopt(&endpoint.get()->fid, FI_OPT_ENDPOINT, name, &value, &size);
  return result == 0 ? value : otherwise;
}

// An endpoint that closed with work in flight may have left completions behind. And after a failure
// efa-direct holds the queue's lock, which closing an endpoint needs, until a read finds nothing.
void discard_completions(Domain& domain) {
  fi_cq_data_entry entry;
  for (ssize_t read = 1; read == 1 || read == -FI_EAVAIL;) {
    read = fi_cq_read(domain.cq(), &entry, 1);
    if (read == -FI_EAVAIL && domain.read_failure(false).error == 0) break;
  }
}

}  // namespace

Trial::Trial(Nic nic) : nic_(std::move(nic)), pages_(3 * Loopback::size), domain_(nic_, 2048) {
  nic_.can = find_abilities();
  if (nic_.can.write && nic_.quirks->only_writedata) {
    Loopback loopback(*this, {pages_.data() + 2 * Loopback::size, Loopback::size});
    try {
      loopback.write(std::string(Loopback::size, 'w'));
    } catch (const Error&) {
      nic_.can.write = false;
    }
  }
  if (!nic_.can.write && !nic_.can.tagged) {
    throw Error(Status::system_error, "{} has neither tagged messages nor writes with data",
                nic_.name);
  }
}

Abilities Trial::find_abilities() {
  const fi_info& info = *nic_.info;
  Abilities can;
  can.largest_send = can.largest_transfer = info.ep_attr->max_msg_size;
  // A connected endpoint would need a peer, and has no options to ask about.
  can.write = nic_.quirks->connected;
  if (can.write) return can;
  const Endpoint& endpoint = this->endpoint();
  if (compat::api_version() >= FI_VERSION(1, 22)) {
    can.largest_send = option(endpoint, compat::opt_max_msg_size, can.largest_send);
  }
  can.tagged = (info.caps & FI_TAGGED) != 0;
  can.write = info.domain_attr->cq_data_size >= 4 && fi_version() >= nic_.quirks->write_data_from;
  can.emulated_write =
      nic_.quirks->may_emulate_writes && option(endpoint, compat::opt_efa_emulated_write, true);
  can.prefers_tagged = nic_.quirks->prefers_tagged || can.emulated_write;
  release_endpoint(true);
  return can;
}

Endpoint& Trial::endpoint() { return endpoint_ ? *endpoint_ : endpoint_.emplace(domain_); }

// Where endpoints are plenty, each check gets a new one with the options that it is about, and the
// host's other NICs do not all hold an endpoint's memory meanwhile.
void Trial::release_endpoint(bool idle) {
  const bool scarce = nic_.quirks->most_shards == 1;
  if (!idle || !scarce) endpoint_.reset();
}

// Options are set before an endpoint is enabled, so this one never is.
int Trial::try_option(int option, bool value) {
  const OwnedInfo info = copy_info(nic_.info.get());
  fid_ep* opened = nullptr;
  check(fi_endpoint(domain_.get(), info.get(), &opened, nullptr), "fi_endpoint", nic_.name);
  const Owned<fid_ep> endpoint(opened);
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

bool Trial::orders_128_bytes() {
  return !nic_.quirks->over_ip && compat::api_version() >= FI_VERSION(1, 18) &&
         try_option(compat::opt_efa_write_in_order_128, true) == 0;
}

// The end of the memory is used, so that a registration that came out too short shows.
Trial::Loopback::Loopback(Trial& trial, const Memory& memory)
    : trial_(trial),
      memory_(memory),
      far_bytes_(memory.data + memory.size - size),
      near_bytes_(trial.pages_.data()) {
  Domain& domain = trial.domain_;
  discard_completions(domain);
  endpoint_ = &trial.endpoint();
  try {
    self_ = endpoint_->resolve(endpoint_->address());
    near_ = Registration(domain, endpoint_, {near_bytes_, 2 * size}, local_access | FI_REMOTE_READ,
                         random_token());
    far_ = Registration(domain, endpoint_, memory, local_access | FI_REMOTE_WRITE | FI_REMOTE_READ,
                        random_token());
  } catch (...) {
    end();
    throw;
  }
}

void Trial::Loopback::end() {
  discard_completions(trial_.domain_);
  if (trial_.nic_.needs(FI_MR_ENDPOINT)) {
    near_ = {};
    far_ = {};
  }
  trial_.release_endpoint(idle_);
}

template <class Post>
void Trial::Loopback::run(std::string_view call, int completions, Post post) {
  Domain& domain = trial_.domain_;
  const std::string& name = trial_.nic_.name;
  const auto deadline = Clock::now() + time_to_complete;
  ssize_t posted = -FI_EAGAIN;
  idle_ = false;
  for (int polls = 0; polls < polls_to_complete || Clock::now() < deadline;) {
    if (posted == -FI_EAGAIN) posted = post();
    if (posted != -FI_EAGAIN) check(posted, call, name);
    if (posted == 0 && completions == 0) return;
    fi_cq_data_entry entry;
    const ssize_t read = fi_cq_read(domain.cq(), &entry, 1);
    if (read == -FI_EAVAIL) {
      throw Error(Status::system_error, "{} failed on {}: {}", call, name,
                  domain.read_failure(true).words);
    }
    idle_ = read == 1 && --completions == 0;
    if (idle_) return;
    if (polls < polls_to_complete) ++polls;
  }
  throw Error(Status::system_error, "{} did not complete on {} within {} s", call, name,
              time_to_complete.count());
}

// Without the flag, opx 1.22 gives a read no completion.
void Trial::Loopback::read_into(std::byte* sink, const Registration& local, uint64_t address,
                                uint64_t key) {
  const iovec bytes{sink, size};
  void* descriptor = local.descriptor();
  const fi_rma_iov source{address, size, key};
  const fi_msg_rma message{&bytes, &descriptor, 1, self_, &source, 1, &trial_.contexts_[0], 0};
  run("fi_read", 1, [&] { return fi_readmsg(endpoint_->get(), &message, FI_COMPLETION); });
}

void Trial::Loopback::write(std::string_view bytes) {
  std::memcpy(near_bytes_, bytes.data(), size);
  if (trial_.nic_.writes_use_receives()) {
    run("fi_recv", 0, [&] {
      return fi_recv(endpoint_->get(), near_bytes_ + size, size, near_.descriptor(), FI_ADDR_UNSPEC,
                     &trial_.contexts_[1]);
    });
  }
  run("fi_writedata", 2, [&] {
    return fi_writedata(endpoint_->get(), near_bytes_, size, near_.descriptor(), 1, self_,
                        remote_address(trial_.nic_, memory_, far_bytes_), far_.key(),
                        &trial_.contexts_[0]);
  });
}

void Trial::Loopback::send_tagged(std::string_view bytes) {
  constexpr uint64_t tag = 1;
  std::memcpy(near_bytes_, bytes.data(), size);
  run("fi_trecv", 0, [&] {
    return fi_trecv(endpoint_->get(), far_bytes_, size, far_.descriptor(), FI_ADDR_UNSPEC, tag, 0,
                    &trial_.contexts_[1]);
  });
  run("fi_tsend", 2, [&] {
    return fi_tsend(endpoint_->get(), near_bytes_, size, near_.descriptor(), self_, tag,
                    &trial_.contexts_[0]);
  });
}

void Trial::Loopback::copy(std::string_view bytes) {
  std::memcpy(near_bytes_, bytes.data(), size);
  read_into(far_bytes_, far_, remote_address(trial_.nic_, {near_bytes_, 2 * size}, near_bytes_),
            near_.key());
}

std::string Trial::Loopback::read() {
  std::byte* const sink = near_bytes_ + size;
  read_into(sink, near_, remote_address(trial_.nic_, memory_, far_bytes_), far_.key());
  return {reinterpret_cast<const char*>(sink), size};
}

}  // namespace weft
