#include "sideband/privacy.h"

#include <list>
#include <thread>

#include "base/clock.h"
#include "base/random.h"
#include "sideband/socket.h"

namespace weft {

Privacy::Privacy(const Settings& settings) {
  const std::array random{random_token(), random_token()};
  std::memcpy(password_.data(), random.data(), password_.size());
  if (settings.encrypt != Choice::on) return;
  if (!settings.key_file.empty()) key_ = read_key_file(settings.key_file);
  tls_.emplace();
}

std::optional<Secret> Privacy::query_key() const {
  return key_ ? std::optional(derive_secret(*key_, "weft queries")) : std::nullopt;
}

Secret Privacy::secret(std::string_view purpose, const wire::Password& password) const {
  std::string text(purpose);
  text.append(reinterpret_cast<const char*>(password.data()), password.size());
  return derive_secret(key_.value_or(Secret{}), text);
}

// The fingerprint serves only to explain a failure, so a short one will do.
wire::Protection Privacy::protection(const wire::Password& password) const {
  if (!key_) return encrypts() ? wire::Protection::without_key : wire::Protection::none;
  uint16_t fingerprint = 0;
  std::memcpy(&fingerprint, secret("weft fingerprint", password).data(), sizeof fingerprint);
  return wire::Protection{std::max<uint16_t>(fingerprint, 2)};
}

std::unique_ptr<TlsSession> Privacy::begin(TlsSession::Role role,
                                           const wire::Password& password) const {
  if (!tls_) return nullptr;
  return std::make_unique<TlsSession>(*tls_, role, secret("weft sideband", password));
}

std::unique_ptr<TlsSession> Privacy::call(const wire::Password& theirs) const {
  return begin(TlsSession::Role::caller, theirs);
}

std::unique_ptr<TlsSession> Privacy::answer() const {
  return begin(TlsSession::Role::callee, password_);
}

std::string describe(const wire::Mismatch& ours, const wire::Mismatch& theirs) {
  using enum wire::Protection;
  const auto name = [](const wire::Mismatch& end) {
    return format("{} (pid {})", printable(wire::stored_text(end.host)), end.pid);
  };
  if (ours.protection > without_key && theirs.protection > without_key) {
    return format("{} and {} have different keys: give every host the same WEFT_KEY_FILE",
                  name(ours), name(theirs));
  }
  const auto habit = [](const wire::Mismatch& end) {
    if (end.protection == none) return "does not encrypt";
    return end.protection == without_key ? "encrypts without a key file"
                                         : "encrypts with a key file";
  };
  return format("{} {} and {} {}: give every rank the same WEFT_ENCRYPT and WEFT_KEY_FILE",
                name(ours), habit(ours), name(theirs), habit(theirs));
}

// The job is about to fail, so this may as well block.
wire::Mismatch tell_of_mismatch(const Handle& handle, const wire::Mismatch& ours) {
  std::vector<std::byte> note;
  wire::append(note, ours);
  std::list<Socket> sockets;
  for (const wire::SidebandAddress& place : handle.addresses) {
    if (place.port != 0) sockets.emplace_back(Socket::dial(place, nullptr)).write(note);
  }
  for (const auto deadline = SteadyClock::now() + 1s;
       !sockets.empty() && SteadyClock::now() < deadline; std::this_thread::sleep_for(1ms)) {
    for (Socket& socket : sockets) {
      socket.flush();
      socket.read();
      auto answer = socket.next_note();
      if (!answer || answer->type != wire::Type::mismatch) continue;
      const auto theirs = wire::take<wire::Mismatch>(answer->body);
      if (theirs && theirs->listener == handle.listener) return *theirs;
    }
    sockets.remove_if([](const Socket& socket) { return socket.error() != 0; });
  }
  wire::Mismatch theirs{.pid = handle.pid, .protection = handle.protection};
  wire::store_text(theirs.host, handle.addresses[0].address.text());
  return theirs;
}

}  // namespace weft
