#include "tools/stats/listen.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <algorithm>
#include <csignal>
#include <list>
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

constexpr size_t most_clients = 256;
constexpr size_t longest_request = 16 << 10;
constexpr Time client_timeout = 30s;  // from its connection to the last byte of its answer

// Bounds the number of clients and the life of each, which libevent 2.1 does not. The oldest client
// makes room for a new one, so silent clients cannot keep a scrape out.
class Clients {
 public:
  Clients(evhttp* server, evconnlistener* listener, size_t limit)
      : listener_(listener),
        limit_(limit),
        timer_(evtimer_new(evconnlistener_get_base(listener), on_timer, this), event_free) {
    if (!timer_) throw_errno("start a timer");
    evhttp_set_bevcb(server, on_connection, this);
    evconnlistener_set_error_cb(listener, on_accept_error);
  }

 private:
  struct Client {
    std::unique_ptr<bufferevent, int (*)(bufferevent*)> stream;  // a reference of our own
    SteadyClock::time_point deadline;

    // The server clears the callbacks when it has done with the connection.
    bool is_served() const {
      bufferevent_event_cb on_event = nullptr;
      bufferevent_getcb(stream.get(), nullptr, nullptr, &on_event, nullptr);
      return on_event == nullptr;
    }
    void time_out() const {
      bufferevent_trigger_event(stream.get(), BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    }
  };

  // The event loop closes the sockets of dropped clients before it runs the timer that ends this.
  static void pause(evconnlistener* listener, suseconds_t microseconds) {
    const timeval delay{0, microseconds};
    const auto resume = [](int, short, void* paused) {
      evconnlistener_enable(static_cast<evconnlistener*>(paused));
    };
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener,
                        &delay) == 0) {
      evconnlistener_disable(listener);
    }
  }

  // The server reads without a limit while it answers, and while it seeks the size of a chunk. A
  // watermark will not do, because libevent 2.1 spins on one that is reached.
  static void on_input(evbuffer* input, const evbuffer_cb_info* change, void* stream) {
    if (change->n_added == 0 || evbuffer_get_length(input) <= 2 * longest_request) return;
    bufferevent_disable(static_cast<bufferevent*>(stream), EV_READ);
    bufferevent_trigger_event(static_cast<bufferevent*>(stream),
                              BEV_EVENT_READING | BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
  }

  static void on_accept_error(evconnlistener* listener, void*) { pause(listener, 100'000); }
  static void on_timer(int, short, void* self) { static_cast<Clients*>(self)->sweep(); }
  static bufferevent* on_connection(event_base* base, void* self) {
    return static_cast<Clients*>(self)->admit(base);
  }

  bufferevent* admit(event_base* base) {
    const size_t before = clients_.size();
    if (before >= limit_) clients_.remove_if(std::mem_fn(&Client::is_served));
    if (clients_.size() >= limit_) drop_oldest();
    if (clients_.size() < before) pause(listener_, 1);

    bufferevent* stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (stream == nullptr) return nullptr;
    evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream);
    bufferevent_incref(stream);
    clients_.push_back({{stream, bufferevent_decref}, SteadyClock::now() + client_timeout});
    schedule_sweep();
    return stream;
  }

  void drop_oldest() {
    clients_.front().time_out();
    clients_.pop_front();
  }

  void sweep() {
    clients_.remove_if(std::mem_fn(&Client::is_served));
    while (!clients_.empty() && clients_.front().deadline < SteadyClock::now()) drop_oldest();
    if (!clients_.empty()) schedule_sweep();
  }

  void schedule_sweep() {
    const timeval delay{0, 200'000};
    if (evtimer_pending(timer_.get(), nullptr) == 0) evtimer_add(timer_.get(), &delay);
  }

  evconnlistener* const listener_;
  const size_t limit_;
  const std::unique_ptr<event, void (*)(event*)> timer_;
  std::list<Client> clients_;  // the oldest first
};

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
    evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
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
  evhttp_set_max_headers_size(server.get(), longest_request);
  evhttp_set_max_body_size(server.get(), 0);
  evhttp_set_cb(server.get(), "/metrics", answer, &metrics);
  const std::string place = format("{} port {}", printable(host), *port);
  errno = 0;  // it stays so if the host's name is unknown
  evhttp_bound_socket* bound = evhttp_bind_socket_with_handle(server.get(), host.c_str(), *port);
  if (bound == nullptr) {
    throw Error(Status::system_error, "cannot listen at {}: {}", place,
                errno != 0 ? errno_text(errno) : "no such host");
  }
  // A scrape needs a descriptor for each process that it asks.
  Clients clients(server.get(), evhttp_bound_socket_get_listener(bound),
                  std::clamp<size_t>(raise_descriptor_limit() / 4, 1, most_clients));
  complain("serving /metrics at " + place);
  event_base_dispatch(base.get());
  return exit_failure;
}

}  // namespace weft
