// TLS 1.3 between two ends that know the same secret. There are no certificates.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct ssl_ctx_st;
struct ssl_st;

namespace weft {

using Secret = std::array<std::byte, 32>;

// A secret for one purpose, which betrays neither `key` nor the secret for another purpose.
Secret derive_secret(std::span<const std::byte> key, std::string_view purpose);
// What the file that WEFT_KEY_FILE names stands for. Throws an Error that names the file.
Secret read_key_file(const std::string& path);

// False once the program has shut OpenSSL down, as it may at exit.
bool openssl_is_running();
// Throws an Error with OpenSSL's words unless `succeeded`.
void check_openssl(bool succeeded, const char* action);

// What sessions share. Any thread may use it.
class TlsContext {
 public:
  TlsContext();

 private:
  friend class TlsSession;
  std::shared_ptr<ssl_ctx_st> context_;
};

// It touches no socket: its owner sends what it leaves in `output`, and hands it what arrives.
class TlsSession {
 public:
  using Bytes = std::span<const std::byte>;
  using Buffer = std::vector<std::byte>;
  enum class Role { caller, callee };

  // Every session begins with this byte.
  static constexpr std::byte first_byte{22};

  TlsSession(const TlsContext& context, Role role, const Secret& secret);
  TlsSession(const TlsSession&) = delete;

  // These two append to the buffers. False means that the session has failed for good: the other
  // end has another secret, or the bytes were changed. What is written waits for the handshake.
  bool write(Bytes plain, Buffer& output);
  bool read(Bytes arrived, Buffer& plain, Buffer& output);

  bool is_established() const;
  // A secret that only the two ends of this session can derive. The session must be established.
  Secret export_secret(std::string_view label) const;

 private:
  struct Free {
    void operator()(ssl_st* session) const;
  };

  Secret secret_;
  std::unique_ptr<ssl_st, Free> session_;
  Buffer unsent_;
  bool failed_ = false;
};

}  // namespace weft
