#include "report/text_form.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "base/status.h"

namespace weft {
namespace {

using std::chrono::microseconds;
using Names = std::span<const std::string_view>;

constexpr std::string_view dump_version = "1";
constexpr size_t longest_line = 1 << 16;
// A device or an event takes far more memory than its line does.
constexpr size_t most_entries = 1 << 16;

Names names_of(PathState) {
  static constexpr std::string_view names[] = {"up", "slow", "down"};
  return names;
}

Names names_of(EventKind) {
  static constexpr std::string_view names[] = {"connected", "left",      "lost",    "wait",
                                               "rail-down", "rail-slow", "rail-up", "abort",
                                               "error",     "unknown"};
  return names;
}

Names names_of(DumpReason) {
  static constexpr std::string_view names[] = {"asked", "stall", "abort", "failure"};
  return names;
}

Names names_of(Choice) {
  static constexpr std::string_view names[] = {"auto", "on", "off"};
  return names;
}

Names names_of(Function) { return function_names; }
Names names_of(DataType) { return type_names; }

Names names_of(RecordedOperation::State) {
  static constexpr std::string_view names[] = {"queued", "running", "finished", "untimed"};
  return names;
}

template <class Enum>
concept Named = requires(Enum value) {
  names_of(value);
};

// Appends lines to a text.
class Writer {
 public:
  explicit Writer(std::string& text) : text_(text) {}

  Writer& line(std::string_view kind) {
    if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
    text_ += kind;
    return *this;
  }
  template <class... Values>
  void operator()(const Values&... values) {
    ((text_ += '\t', put(values)), ...);
  }

 private:
  void put(const std::string& value) { text_ += printable(value); }
  void put(std::integral auto value) { text_ += std::to_string(value); }
  void put(Time value) { put(std::max(value, Time{}) / 1us); }
  void put(Awaited value) { text_ += value.text(); }
  void put(Named auto value) { text_ += names_of(value)[static_cast<size_t>(value)]; }

  std::string& text_;
};

// Takes the fields of one line.
class Reader {
 public:
  explicit Reader(std::string_view line) : rest_(line), kind_(next()) {}

  bool is(std::string_view kind) const { return kind_ == kind; }
  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  // Whether every field so far was there and well formed.
  bool good() const { return good_; }

 private:
  std::string_view next() {
    good_ &= more_;
    const size_t end = rest_.find('\t');
    const std::string_view field = rest_.substr(0, end);
    more_ = end != rest_.npos;
    rest_.remove_prefix(more_ ? end + 1 : rest_.size());
    return field;
  }
  void get(std::string& value) { value = printable(next()); }
  void get(Awaited& value) { value = Awaited::from_text(next()); }
  void get(bool& value) {
    unsigned number = 0;
    get(number);
    value = number != 0;
  }
  void get(std::integral auto& value) {
    const std::string_view field = next();
    const auto [end, error] = std::from_chars(field.begin(), field.end(), value);
    good_ &= error == std::errc() && end == field.end();
  }
  void get(Time& value) {
    constexpr uint64_t longest = Time::max() / 3us;  // so that three can be added
    uint64_t count = 0;
    get(count);
    good_ &= count <= longest;
    value = microseconds(std::min(count, longest));
  }
  // A word from a later version leaves the value as it was.
  template <Named Enum>
  void get(Enum& value) {
    const Names names = names_of(value);
    const auto found = std::find(names.begin(), names.end(), next());
    if (found != names.end()) value = static_cast<Enum>(found - names.begin());
  }

  bool good_ = true;
  bool more_ = true;
  std::string_view rest_;
  std::string_view kind_;
};

// The fields of each kind of line, in their order. `line` is a Writer or a Reader.
void process_fields(auto& line, auto& it) {
  line(it.who.host, it.who.pid, it.who.rank, it.who.job, it.started, it.taken);
}

void device_fields(auto& line, auto& it) { line(it.name, it.sampled, it.waiting); }

void rail_fields(auto& line, auto& device, auto& it) {
  line(device, it.name, it.provider, it.sent_bytes, it.received_bytes, it.retries, it.errors,
       it.failovers);
}

void histogram_fields(auto& line, auto& it) {
  line(it.sum);
  for (auto& count : it.counts) line(count);
}

void totals_fields(auto& line, auto& it) {
  line(it.receive_wait, it.data_wait, it.wire_wait, it.sent_messages, it.received_messages);
  histogram_fields(line, it.message_times);
}

void packing_fields(auto& line, auto& it, auto& totals) {
  line(it.compress, it.encrypted, totals.sent_payload, totals.received_payload);
}

void peer_fields(auto& line, auto& it) {
  line(it.who.host, it.who.pid, it.who.rank, it.who.job, it.lost);
  line(it.waits.receive, it.waits.data, it.waits.wire, it.waits.any, it.waits.now,
       it.waits.unmoved);
  line(it.sent_bytes, it.received_bytes, it.sent_messages, it.received_messages);
  histogram_fields(line, it.message_times);
  line(it.pair);
}

void path_fields(auto& line, auto& it) {
  line(it.rail, it.peer_rail, it.state, it.sent_bytes, it.busy, it.failovers);
}

void event_fields(auto& line, auto& it) {
  line(it.at, it.kind, it.peer.host, it.peer.pid, it.peer.rank, it.duration, it.detail);
}

void communicator_fields(auto& line, auto& it) {
  line(it.id, it.name, it.ranks, it.rank, it.gpu, it.hosts);
  line(it.timed, it.numbered, it.captured, it.in_call, it.closed);
  line(it.collectives, it.launched, it.omitted, it.bytes, it.last_active);
  line(it.kernel_time, it.barrier_time, it.queued_time, it.early_time);
}

void call_fields(auto& line, auto& it) {
  line(it.number, it.call.function, it.call.count, it.call.type, it.call.root);
}

void operation_fields(auto& line, auto& it) {
  call_fields(line, it);
  line(it.digest, it.state, it.launched, it.delay, it.duration, it.ends_early);
}

void exchange_fields(auto& line, auto& it) { line(it.peer, it.sends, it.receives); }

void write_communicator(Writer& out, const CommunicatorReport& communicator) {
  communicator_fields(out.line("communicator"), communicator);
  for (const RecordedOperation& it : communicator.operations) operation_fields(out.line("op"), it);
  for (const Novelty& it : communicator.novelties) call_fields(out.line("new"), it);
  for (const Exchange& it : communicator.exchanges) exchange_fields(out.line("exchange"), it);
}

void write_device(Writer& out, const DeviceReport& device, bool with_secrets) {
  if (device.stuck) return out.line("stuck")(device.name);
  device_fields(out.line("device"), device);
  totals_fields(out.line("totals"), device.totals);
  if (device.packing) packing_fields(out.line("packing"), *device.packing, device.totals);
  for (const RailReport& rail : device.rails) rail_fields(out.line("rail"), device.name, rail);
  for (const PeerReport& peer : device.peers) {
    peer_fields(out.line("peer"), peer);
    if (!peer.phase.empty()) {
      out.line("await")(device.name, peer.who.host, peer.who.pid, peer.phase, peer.silence / 1ms);
    }
    for (const PathReport& path : peer.paths) path_fields(out.line("path"), path);
    if (!with_secrets) continue;
    for (const auto& [address, port] : peer.contact.addresses) {
      out.line("contact")(peer.contact.password, address, port);
    }
  }
}

void read_await(Reader& line, PeerReport& peer) {
  std::string device;
  Identity who;
  std::string phase;
  uint32_t milliseconds = 0;
  line(device, who.host, who.pid, phase, milliseconds);
  if (!line.good() || who.host != peer.who.host || who.pid != peer.who.pid) return;
  peer.phase = phase.empty() ? "?" : phase;
  peer.silence = milliseconds * 1ms;
}

void read_contact(Reader& line, QueryContact& contact) {
  constexpr size_t most_addresses = 4;
  std::pair<std::string, uint16_t> address;
  line(contact.password, address.first, address.second);
  if (line.good() && contact.addresses.size() < most_addresses)
    contact.addresses.push_back(address);
}

template <class Item>
void append(Reader& line, std::vector<Item>& items, void (*fields)(Reader&, Item&)) {
  fields(line, items.emplace_back());
  if (!line.good()) items.pop_back();
}

// Returns false for a line that is damaged.
bool read_line(Reader line, Report& report) {
  DeviceReport* device = report.devices.empty() ? nullptr : &report.devices.back();
  if (line.is("op")) {
    if (report.communicators.empty()) return false;
    append(line, report.communicators.back().operations, operation_fields);
  } else if (line.is("new")) {
    if (report.communicators.empty()) return false;
    append(line, report.communicators.back().novelties, call_fields);
  } else if (line.is("exchange")) {
    if (report.communicators.empty()) return false;
    append(line, report.communicators.back().exchanges, exchange_fields);
  } else if (line.is("communicator")) {
    append(line, report.communicators, communicator_fields);
  } else if (line.is("event")) {
    append(line, report.events, event_fields);
  } else if (line.is("process")) {
    process_fields(line, report);
  } else if (line.is("run")) {
    line(report.token);
  } else if (line.is("device")) {
    append(line, report.devices, device_fields);
  } else if (line.is("totals")) {
    if (device == nullptr) return false;
    Totals totals;
    totals_fields(line, totals);
    if (line.good()) device->totals = totals;
  } else if (line.is("packing")) {
    if (device == nullptr) return false;
    Packing packing;
    packing_fields(line, packing, device->totals);
    if (line.good()) device->packing = packing;
  } else if (line.is("stuck")) {
    line(report.devices.emplace_back(DeviceReport{.stuck = true}).name);
  } else if (line.is("rail")) {
    if (device == nullptr) return false;
    std::string name;
    RailReport rail;
    rail_fields(line, name, rail);
    if (line.good()) device->rails.push_back(rail);
  } else if (line.is("peer")) {
    if (device == nullptr) return false;
    append(line, device->peers, peer_fields);
  } else if (line.is("access")) {
    line(report.access.password, report.access.key);
  } else if (line.is("contact")) {
    if (device == nullptr || device->peers.empty()) return false;
    read_contact(line, device->peers.back().contact);
  } else if (line.is("await")) {
    if (device == nullptr || device->peers.empty()) return false;
    read_await(line, device->peers.back());
  } else if (line.is("path")) {
    if (device == nullptr || device->peers.empty()) return false;
    append(line, device->peers.back().paths, path_fields);
  }
  if (report.communicators.size() > most_entries) {
    throw Error(Status::system_error, "it has more than {} communicators", most_entries);
  }
  if (report.devices.size() > most_entries || report.events.size() > most_entries) {
    throw Error(Status::system_error, "it has more than {} devices or events", most_entries);
  }
  return line.good();
}

std::string text_of(const Report& report, bool with_secrets) {
  std::string text;
  Writer out(text);
  process_fields(out.line("process"), report);
  out.line("run")(report.token);
  if (with_secrets && !report.access.password.empty()) {
    out.line("access")(report.access.password, report.access.key);
  }
  for (const DeviceReport& device : report.devices) write_device(out, device, with_secrets);
  for (const RecordedEvent& event : report.events) event_fields(out.line("event"), event);
  for (const CommunicatorReport& it : report.communicators) write_communicator(out, it);
  return text + '\n';
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.size() > longest_line) {
    throw Error(Status::system_error, "it has a line of more than {} bytes", longest_line);
  }
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(0, line.size() - line.ends_with('\r'));
}

}  // namespace

const char* name_of(PathState state) { return names_of(state)[static_cast<size_t>(state)].data(); }
const char* name_of(Choice choice) { return names_of(choice)[static_cast<size_t>(choice)].data(); }
const char* name_of(EventKind kind) { return names_of(kind)[static_cast<size_t>(kind)].data(); }
const char* name_of(DumpReason reason) {
  return names_of(reason)[static_cast<size_t>(reason)].data();
}

const char* name_of(RecordedOperation::State state) {
  return names_of(state)[static_cast<size_t>(state)].data();
}

std::string report_text(const Report& report) { return text_of(report, true); }

Report parse_report(std::string_view text) {
  Report report;
  while (!text.empty()) read_line(Reader(take_line(text)), report);
  return report;
}

std::string sized(const std::string& text) { return format("size\t{}\n{}", text.size(), text); }

bool is_cut_short(std::string_view text) {
  const size_t end = text.find('\n');
  Reader line(text.substr(0, end));
  size_t size = 0;
  line(size);
  return !line.is("size") || end == text.npos || text.size() - end - 1 < size;
}

std::string dump_text(const Dump& dump) {
  std::string text = format("{}{}\nreason\t{}\n", dump_magic, dump_version, name_of(dump.reason));
  if (!dump.answered) text += "unanswered\n";
  text += text_of(dump.now, false);
  if (dump.earlier) text += "earlier\n" + text_of(*dump.earlier, false);
  return text + "end\n";
}

Dump parse_dump(std::string_view text) {
  const auto refuse = [](const std::string& why) { return Error(Status::system_error, "{}", why); };
  if (text.empty()) throw refuse("it is empty");
  if (!text.starts_with(dump_magic)) throw refuse("it is not a Weft dump");
  const std::string_view version = take_line(text).substr(dump_magic.size());
  if (version != dump_version && !text.empty()) {
    throw refuse(format("it has version {:.20}, and this weft reads version {}", printable(version),
                        dump_version));
  }
  Dump dump;
  for (size_t number = 2; !text.empty(); ++number) {
    Reader line(take_line(text));
    if (line.is("end")) {
      if (dump.now.who.pid == 0) throw refuse("it names no process");
      if (text.find_first_not_of("\r\n") != text.npos) throw refuse("it goes on after its end");
      return dump;
    }
    if (line.is("reason")) line(dump.reason);
    if (line.is("unanswered")) dump.answered = false;
    if (line.is("earlier")) dump.earlier.emplace();
    if (!read_line(line, dump.earlier ? *dump.earlier : dump.now) && !text.empty()) {
      throw refuse(format("its line {} is damaged", number));
    }
  }
  throw refuse("it is cut short");
}

}  // namespace weft
