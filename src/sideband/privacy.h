// Whether a process encrypts its sidebands, and with what secret.
//
// To call a process, one has to know its password and the key file, if there is one. The password
// travels in the handles, which NCCL carries. So where NCCL encrypts its own sockets, Weft's are
// as well protected with no key file.
#pragma once

#include <optional>

#include "base/settings.h"
#include "host/tls.h"
#include "wire/handle.h"

namespace weft {

// Any thread may call it.
class Privacy {
 public:
  // Throws if the key file is of no use.
  explicit Privacy(const Settings& settings);

  bool encrypts() const { return tls_.has_value(); }
  const wire::Password& password() const { return password_; }
  // What a query must know of the key file, if there is one. It does not betray the file.
  std::optional<Secret> query_key() const;
  // What a handle with this password would say, if we had made it.
  wire::Protection protection(const wire::Password& password) const;

  // Null unless it encrypts.
  std::unique_ptr<TlsSession> call(const wire::Password& theirs) const;
  std::unique_ptr<TlsSession> answer() const;

 private:
  Secret secret(std::string_view purpose, const wire::Password& password) const;
  std::unique_ptr<TlsSession> begin(TlsSession::Role role, const wire::Password& password) const;

  std::optional<TlsContext> tls_;
  std::optional<Secret> key_;
  wire::Password password_{};
};

// The error for two processes that differ in encryption.
std::string describe(const wire::Mismatch& ours, const wire::Mismatch& theirs);

// Tells the maker of `handle` of such a difference, and returns its answer. After a second without
// one, it returns what the handle says.
wire::Mismatch tell_of_mismatch(const Handle& handle, const wire::Mismatch& ours);

}  // namespace weft
