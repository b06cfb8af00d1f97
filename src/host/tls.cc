#include "host/tls.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

#include <atomic>
#include <utility>

#include "base/status.h"
#include "host/files.h"
#include "host/thread.h"

namespace weft {
namespace {

constexpr size_t shortest_key = 32;
constexpr size_t longest_key_file = 64 << 10;
constexpr size_t most_unsent = 16 << 20;

constexpr const char* suite_name = "TLS_AES_128_GCM_SHA256";
constexpr unsigned char suite_id[] = {0x13, 0x01};
constexpr unsigned char identity[] = "weft";

const unsigned char* as_chars(const void* bytes) {
  return static_cast<const unsigned char*>(bytes);
}

// OpenSSL leaves handlers behind that run when a thread ends, so it must never be unloaded. Where
// it is linked statically, that holds for this library.
void start_openssl() {
  static constinit std::atomic<bool> pinned = false;
  if (!pinned.exchange(true)) pin_library_at(reinterpret_cast<const void*>(OPENSSL_init_ssl));
  check_openssl(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1, "start");
}

// OpenSSL takes a pre-shared key in the form of an earlier session.
int give_secret(SSL* ssl, SSL_SESSION** earlier) {
  const auto& secret = *static_cast<const Secret*>(SSL_get_app_data(ssl));
  *earlier = SSL_SESSION_new();
  if (*earlier != nullptr &&
      SSL_SESSION_set1_master_key(*earlier, as_chars(secret.data()), secret.size()) == 1 &&
      SSL_SESSION_set_cipher(*earlier, SSL_CIPHER_find(ssl, suite_id)) == 1 &&
      SSL_SESSION_set_protocol_version(*earlier, TLS1_3_VERSION) == 1) {
    return 1;
  }
  SSL_SESSION_free(std::exchange(*earlier, nullptr));
  return 0;
}

int give_to_caller(SSL* ssl, const EVP_MD* /*hash*/, const unsigned char** name, size_t* length,
                   SSL_SESSION** earlier) {
  *name = identity;
  *length = sizeof identity - 1;
  return give_secret(ssl, earlier);
}

int give_to_callee(SSL* ssl, const unsigned char* /*name*/, size_t /*length*/,
                   SSL_SESSION** earlier) {
  return give_secret(ssl, earlier);
}

// Appends what `read` gives until it gives nothing, and returns its last result.
template <class Read>
int read_all(TlsSession::Buffer& buffer, Read read) {
  std::byte piece[16 << 10];
  int count = 0;
  while ((count = read(piece, sizeof piece)) > 0) buffer.insert(buffer.end(), piece, piece + count);
  return count;
}

}  // namespace

Secret derive_secret(std::span<const std::byte> key, std::string_view purpose) {
  start_openssl();
  Secret secret;
  check_openssl(
      HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), as_chars(purpose.data()),
           purpose.size(), reinterpret_cast<unsigned char*>(secret.data()), nullptr) != nullptr,
      "derive a key");
  return secret;
}

// Editors add a byte order mark and line ends, which differ from one system to the next.
Secret read_key_file(const std::string& path) {
  std::string text;
  try {
    text = read_input(path, longest_key_file);
  } catch (const Error& error) {
    throw Error(Status::invalid_usage, "Cannot read WEFT_KEY_FILE, {}: {}", printable(path),
                error.what());
  }
  std::string_view key = text;
  if (key.starts_with("\xef\xbb\xbf")) key.remove_prefix(3);
  key = key.substr(0, key.find_last_not_of(" \t\r\n") + 1);
  if (key.size() < shortest_key) {
    throw Error(Status::invalid_usage,
                "WEFT_KEY_FILE, {}, holds {} bytes, and a key needs at least {}. Make one with "
                "`openssl rand -hex 32`",
                printable(path), key.size(), shortest_key);
  }
  const Secret secret = derive_secret(std::as_bytes(std::span(key)), "weft key file");
  OPENSSL_cleanse(text.data(), text.size());
  return secret;
}

bool openssl_is_running() { return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1; }

void check_openssl(bool succeeded, const char* action) {
  if (succeeded) return;
  // Its table of errors has gone with it.
  if (!openssl_is_running()) {
    throw Error(Status::system_error, "OpenSSL cannot {}: it is not running", action);
  }
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  throw Error(Status::system_error, "OpenSSL cannot {}: {}", action,
              reason != nullptr ? reason : "it gives no reason");
}

// A callee has no certificate and a caller trusts none, so only the secret can complete a
// handshake.
TlsContext::TlsContext() {
  start_openssl();
  context_.reset(SSL_CTX_new(TLS_method()), [](SSL_CTX* context) {
    if (openssl_is_running()) SSL_CTX_free(context);
  });
  SSL_CTX* context = context_.get();
  check_openssl(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                    SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
                    SSL_CTX_set_ciphersuites(context, suite_name) == 1 &&
                    SSL_CTX_set_num_tickets(context, 0) == 1,
                "set up TLS 1.3");
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_psk_use_session_callback(context, give_to_caller);
  SSL_CTX_set_psk_find_session_callback(context, give_to_callee);
}

void TlsSession::Free::operator()(SSL* session) const {
  if (openssl_is_running()) SSL_free(session);
}

TlsSession::TlsSession(const TlsContext& context, Role role, const Secret& secret)
    : secret_(secret), session_(openssl_is_running() ? SSL_new(context.context_.get()) : nullptr) {
  SSL* ssl = session_.get();
  check_openssl(ssl != nullptr, "begin a TLS session");
  SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  check_openssl(SSL_get_rbio(ssl) != nullptr && SSL_get_wbio(ssl) != nullptr &&
                    SSL_set_app_data(ssl, &secret_) == 1,
                "begin a TLS session");
  if (role == Role::callee) {
    SSL_set_accept_state(ssl);
  } else {
    SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(ssl);
  }
}

bool TlsSession::write(Bytes plain, Buffer& output) {
  failed_ |= unsent_.size() > most_unsent || !openssl_is_running();
  if (failed_) return false;
  SSL* ssl = session_.get();
  unsent_.insert(unsent_.end(), plain.begin(), plain.end());
  ERR_clear_error();
  int result = SSL_do_handshake(ssl);
  if (result == 1 && !unsent_.empty()) {
    result = SSL_write(ssl, unsent_.data(), static_cast<int>(unsent_.size()));
    unsent_ = Buffer();
  }
  failed_ = result <= 0 && SSL_get_error(ssl, result) != SSL_ERROR_WANT_READ;
  ERR_clear_error();
  read_all(output, [&](void* piece, int size) { return BIO_read(SSL_get_wbio(ssl), piece, size); });
  return !failed_;
}

bool TlsSession::read(Bytes arrived, Buffer& plain, Buffer& output) {
  failed_ |= !openssl_is_running();
  if (failed_) return false;
  SSL* ssl = session_.get();
  ERR_clear_error();
  const auto size = static_cast<int>(arrived.size());
  const auto read = [&](void* piece, int room) { return SSL_read(ssl, piece, room); };
  failed_ = BIO_write(SSL_get_rbio(ssl), arrived.data(), size) != size ||
            SSL_get_error(ssl, read_all(plain, read)) != SSL_ERROR_WANT_READ;
  ERR_clear_error();
  return write({}, output);
}

bool TlsSession::is_established() const { return SSL_is_init_finished(session_.get()) == 1; }

Secret TlsSession::export_secret(std::string_view label) const {
  Secret secret;
  check_openssl(
      SSL_export_keying_material(session_.get(), reinterpret_cast<unsigned char*>(secret.data()),
                                 secret.size(), label.data(), label.size(), nullptr, 0, 0) == 1,
      "export a key");
  return secret;
}

}  // namespace weft
