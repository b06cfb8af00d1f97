#include "tools/stats/listen.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <csignal>
#include <memory>

#include "base/settings_values.h"
#include "tools/command.h"
#include "tools/output.h"
#include "tools/stats/metrics.h"
#include "tools/team/meet.h"

namespace weft {
namespace {

// A peer is named only while it is worth an alert, or each peer would in time get a series.
constexpr size_t most_named_peers = 4;
constexpr Time least_silence = 3s;

HostAndPort parse_address(std::string_view text) {
  text = trimmed(text);
  const auto address = parse_host_and_port(parse_count(text) ? format(":{}", text) : text);
  if (!address || !address->port) {
    throw Error(Status::invalid_argument, "--listen takes PORT or HOST:PORT, not '{}'",
                printable(text));
  }
  return {address->host.empty() ? "127.0.0.1" : address->host, address->port};
}

void answer(evhttp_request* request, void* metrics) {
  try {
    const std::string text = static_cast<Metrics*>(metrics)->scrape();
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(), text.size());
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
  } catch (const std::exception& error) {
    complain(error.what());
    evhttp_send_error(request, HTTP_INTERNAL, nullptr);
  }
}

}  // namespace

int serve_metrics(const std::string& address) {
  const auto [host, port] = parse_address(address);
  std::signal(SIGPIPE, SIG_IGN);  // a client may leave in the middle of an answer
  const std::unique_ptr<event_base, void (*)(event_base*)> base(event_base_new(), event_base_free);
  if (!base) throw_errno("start the event loop");
  const std::unique_ptr<evhttp, void (*)(evhttp*)> server(evhttp_new(base.get()), evhttp_free);
  if (!server) throw_errno("start the HTTP server");

  Metrics metrics(most_named_peers, least_silence);
  evhttp_set_allowed_methods(server.get(), EVHTTP_REQ_GET);
  evhttp_set_max_headers_size(server.get(), 16 << 10);
  evhttp_set_max_body_size(server.get(), 0);
  evhttp_set_timeout(server.get(), 30);
  evhttp_set_cb(server.get(), "/metrics", answer, &metrics);
  const std::string place = format("{} port {}", printable(host), *port);
  errno = 0;  // it stays so if the host's name is unknown
  if (evhttp_bind_socket(server.get(), host.c_str(), *port) != 0) {
    throw Error(Status::system_error, "cannot listen at {}: {}", place,
                errno != 0 ? errno_text(errno) : "no such host");
  }
  complain("serving /metrics at " + place);
  event_base_dispatch(base.get());
  return exit_failure;
}

}  // namespace weft
