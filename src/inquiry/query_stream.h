// One query's connection, to the port on which a process accepts its sidebands.
//
// The caller sends `query_byte`, which tells it from a sideband. TLS follows, under a secret that
// is derived from the callee's password and the job's key file. The caller then sends one line, and
// the callee answers with the reports of its host.
#pragma once

#include <poll.h>

#include "host/private_descriptor.h"
#include "host/tls.h"
#include "report/report.h"

namespace weft {

inline constexpr std::byte query_byte{'?'};

struct Question {
  size_t most_operations = SIZE_MAX;  // of each communicator, and as many of its exchanges
  bool network = true;                // whether more of the devices is wanted than their contacts

  std::string text() const;
  static Question from_text(std::string_view line);
};

// `password` is the callee's.
Secret query_secret(const std::string& password, const std::string& key);

// The text of an answer has an empty line after each report, and then ends with this.
inline constexpr std::string_view end_of_answer = "\n\nend\n";
std::string answer_text(std::vector<Dump> dumps, const Question& question);
std::vector<Dump> parse_answer(std::string_view text);

// The program may have started OpenSSL with an exit handler that shuts it down. While one of these
// lives, the exit pauses before that handler, so that its owner can see `is_ending` and let go.
class QueryTls {
 public:
  QueryTls();
  QueryTls(const QueryTls&) = delete;
  ~QueryTls();

  // Does on this thread what OpenSSL does only once.
  static void prepare();
  static bool is_ending();
  const TlsContext& context() const { return *context_; }

 private:
  std::optional<TlsContext> context_;
};

// Nothing in it waits for the other end. It keeps forks away from its calls of OpenSSL, whose locks
// a child would find held.
class QueryStream {
 public:
  QueryStream(PrivateDescriptor socket, const TlsContext& context, TlsSession::Role role,
              const Secret& secret);
  ~QueryStream();

  pollfd source() const;
  // Sends and receives what it can. False once the stream has failed or ended.
  bool advance();
  void write(std::string_view text);

  bool is_established() const { return session_->is_established(); }
  bool has_sent_all() const { return unwritten_.empty() && output_.empty(); }
  std::string_view received() const {
    return {reinterpret_cast<const char*>(input_.data()), input_.size()};
  }

 private:
  bool send_some();
  bool receive_some();

  PrivateDescriptor socket_;
  std::optional<TlsSession> session_;  // made and ended under the ForkLock
  bool awaits_query_byte_;
  std::string unwritten_;
  size_t written_ = 0;
  TlsSession::Buffer output_;
  TlsSession::Buffer input_;
};

}  // namespace weft
