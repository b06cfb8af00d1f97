#include "inquiry/query_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <set>
#include <thread>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "host/files.h"
#include "report/text_form.h"

namespace weft {
namespace {

constexpr size_t piece_size = 64 << 10;
constexpr std::string_view no_answer = "unanswered\n";

constinit std::atomic<int> tls_users = 0;
constinit std::atomic<bool> process_is_ending = false;

struct PauseAtExit {
  PauseAtExit() {
    pthread_atfork(nullptr, nullptr, [] { tls_users = 0; });
  }
  ~PauseAtExit() {
    process_is_ending = true;
    const auto deadline = SteadyClock::now() + 1s;
    while (tls_users > 0 && SteadyClock::now() < deadline) std::this_thread::sleep_for(1ms);
  }
};

bool is_transient(int error) { return error == EAGAIN || error == EINTR; }

// Leaves one device, whose peers are only the contacts that are not yet `known`.
void keep_only_contacts(Report& report, std::set<std::string>& known) {
  DeviceReport contacts;
  for (DeviceReport& device : report.devices) {
    for (PeerReport& peer : device.peers) {
      if (peer.lost.empty() && !peer.contact.addresses.empty() &&
          known.insert(peer.contact.password).second)
        contacts.peers.push_back({.contact = std::move(peer.contact)});
    }
  }
  report.devices = {std::move(contacts)};
}

void trim(Report& report, const Question& question) {
  report.access.key.clear();
  // They are most of a report's bulk, and the counters say the same.
  std::erase_if(report.events, [&](const RecordedEvent& event) {
    return !question.network || event.kind == EventKind::wait;
  });
  for (CommunicatorReport& it : report.communicators) {
    it.keep_operations(question.most_operations);
    it.exchanges.resize(std::min(it.exchanges.size(), question.most_operations));
  }
}

}  // namespace

std::string Question::text() const { return format("report {} {:d}\n", most_operations, network); }

Question Question::from_text(std::string_view line) {
  std::vector<std::string> words = fields(line, " \n");
  words.resize(3);
  return {leading_number<size_t>(words[1]).value_or(SIZE_MAX), words[2] != "0"};
}

Secret query_secret(const std::string& password, const std::string& key) {
  const std::string known = format("{} {}", password, key);
  const ForkLock forks;
  return derive_secret(std::as_bytes(std::span(known)), "weft query");
}

std::string answer_text(std::vector<Dump> dumps, const Question& question) {
  std::string text = "\n\n";
  std::set<std::string> known;
  for (const Dump& dump : dumps) known.insert(dump.now.access.password);
  for (Dump& dump : dumps) {
    if (!question.network) keep_only_contacts(dump.now, known);
    trim(dump.now, question);
    text += format("{}{}\n", dump.answered ? "" : no_answer, report_text(dump.now));
  }
  return text + "end\n";
}

std::vector<Dump> parse_answer(std::string_view text) {
  std::vector<Dump> dumps;
  for (size_t end = 0; (end = text.find("\n\n")) != text.npos; text.remove_prefix(end + 2)) {
    Dump dump{.answered = !text.starts_with(no_answer), .now = parse_report(text.substr(0, end))};
    if (dump.now.who.pid != 0) dumps.push_back(std::move(dump));
  }
  return dumps;
}

QueryTls::QueryTls() {
  ++tls_users;
  try {
    if (is_ending()) throw Error(Status::system_error, "the process is ending");
    const ForkLock forks;
    context_.emplace();
  } catch (...) {
    --tls_users;
    throw;
  }
  static const PauseAtExit pause;  // younger than OpenSSL's handler, and so it runs first
}

QueryTls::~QueryTls() {
  const ForkLock forks;
  context_.reset();
  --tls_users;
}

void QueryTls::prepare() {
  try {
    const QueryTls first_use;
  } catch (const Error& error) {
    log::info("Queries from other hosts may go unanswered: {}", error.what());
  }
}

bool QueryTls::is_ending() { return process_is_ending; }

QueryStream::QueryStream(PrivateDescriptor socket, const TlsContext& context, TlsSession::Role role,
                         const Secret& secret)
    : socket_(std::move(socket)), awaits_query_byte_(role == TlsSession::Role::callee) {
  const ForkLock forks;
  session_.emplace(context, role, secret);
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (role == TlsSession::Role::callee) return;
  output_.push_back(query_byte);
  session_->write({}, output_);
}

QueryStream::~QueryStream() {
  const ForkLock forks;
  session_.reset();
}

pollfd QueryStream::source() const {
  return {socket_.get(), static_cast<short>(has_sent_all() ? POLLIN : POLLIN | POLLOUT), 0};
}

void QueryStream::write(std::string_view text) { unwritten_ += text; }

// TLS would tell a stranger what was wrong, so after a failure nothing more is sent.
bool QueryStream::advance() {
  const ForkLock forks;
  return !QueryTls::is_ending() && receive_some() && send_some();
}

bool QueryStream::receive_some() {
  std::byte piece[piece_size];
  const ssize_t count = recv(socket_.get(), piece, sizeof piece, 0);
  if (count <= 0) return count < 0 && is_transient(errno);
  const std::span<const std::byte> arrived(piece, count);
  return session_->read(arrived.subspan(std::exchange(awaits_query_byte_, false)), input_, output_);
}

bool QueryStream::send_some() {
  if (output_.empty() && !unwritten_.empty()) {
    const std::string_view piece = std::string_view(unwritten_).substr(written_, piece_size);
    if (!session_->write(std::as_bytes(std::span(piece)), output_)) return false;
    if ((written_ += piece.size()) == unwritten_.size())
      std::tie(unwritten_, written_) = std::pair("", 0);
  }
  if (output_.empty()) return true;
  const ssize_t sent = send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
  if (sent < 0) return is_transient(errno);
  output_.erase(output_.begin(), output_.begin() + sent);
  return true;
}

}  // namespace weft
