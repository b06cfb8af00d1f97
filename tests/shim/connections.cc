// Event queues and passive endpoints, which make the real provider's connections. Each real object
// has its wrapper as its context, so an event can be made to name the wrapper.
#include <rdma/fi_cm.h>

#include "objects.h"

namespace shim {
namespace {

struct Listener : Object<Listener, fid_pep> {
  using Object::Object;

  real::Owned<fid_pep> inner;
  EventQueue* events = nullptr;
  Alive<Count::listeners> alive;
};

fid_t wrapper_of(fid_t inner) { return static_cast<fid_t>(inner->context); }

ssize_t read_event(fid_eq* object, uint32_t* kind, void* buffer, size_t size, uint64_t flags) {
  const ssize_t read = fi_eq_read(EventQueue::from(object).inner.get(), kind, buffer, size, flags);
  if (read < static_cast<ssize_t>(sizeof(fid_t))) return read;
  fid_t& subject = static_cast<fi_eq_cm_entry*>(buffer)->fid;
  subject = wrapper_of(subject);
  if (*kind == FI_CONNECTED) Endpoint::from(subject).connected.set(true);
  return read;
}

ssize_t read_failure(fid_eq* object, fi_eq_err_entry* failure, uint64_t flags) {
  const ssize_t read = fi_eq_readerr(EventQueue::from(object).inner.get(), failure, flags);
  if (read <= 0 || failure->fid == nullptr) return read;
  failure->fid = wrapper_of(failure->fid);
  if (failure->context != nullptr) failure->context = failure->fid->context;
  return read;
}

const char* describe_failure(fid_eq* object, int error, const void* data, char* buffer,
                             size_t size) {
  return fi_eq_strerror(EventQueue::from(object).inner.get(), error, data, buffer, size);
}

int control_events(fid_t object, int command, void* argument) {
  return fi_control(&EventQueue::from(object).inner->fid, command, argument);
}

int close_events(fid_t object) {
  require(EventQueue::from(object).users == 0, "an event queue was closed before its endpoints");
  delete &EventQueue::from(object);
  return 0;
}

int bind_listener(fid_t object, fid_t other, uint64_t flags) {
  if (const int error = faults().fail(Call::ep_bind)) return error;
  require(other->fclass == FI_CLASS_EQ, "a passive endpoint is bound only to an event queue");
  Listener& listener = Listener::from(object);
  EventQueue& events = EventQueue::from(other);
  if (const int error = fi_pep_bind(listener.inner.get(), &events.inner->fid, flags)) return error;
  listener.events = &events;
  events.users.add(1);
  return 0;
}

int control_listener(fid_t object, int command, void* argument) {
  return fi_control(&Listener::from(object).inner->fid, command, argument);
}

int close_listener(fid_t object) {
  EventQueue* events = Listener::from(object).events;
  delete &Listener::from(object);
  if (events != nullptr) events->users.add(-1);
  return 0;
}

int set_name(fid_t object, void* address, size_t size) {
  return fi_setname(&Listener::from(object).inner->fid, address, size);
}

int get_listener_name(fid_t object, void* address, size_t* size) {
  if (const int error = faults().fail(Call::getname)) return error;
  return fi_getname(&Listener::from(object).inner->fid, address, size);
}

int start_listening(fid_pep* object) {
  if (const int error = faults().fail(Call::listen)) return error;
  require(Listener::from(object).events != nullptr, "a passive endpoint has no event queue");
  return fi_listen(Listener::from(object).inner.get());
}

int reject(fid_pep* object, fid_t request, const void* data, size_t size) {
  return fi_reject(Listener::from(object).inner.get(), request, data, size);
}

fi_ops events_base{.size = sizeof(fi_ops), .close = close_events, .control = control_events};
fi_ops_eq events_calls{.size = sizeof events_calls,
                       .read = read_event,
                       .readerr = read_failure,
                       .strerror = describe_failure};

fi_ops listener_base{.size = sizeof(fi_ops),
                     .close = close_listener,
                     .bind = bind_listener,
                     .control = control_listener};
fi_ops_cm listener_calls{.size = sizeof listener_calls,
                         .setname = set_name,
                         .getname = get_listener_name,
                         .listen = start_listening,
                         .reject = reject};

}  // namespace

int open_events(fid_fabric* parent, fi_eq_attr* attributes, fid_eq** out, void* context) {
  if (const int error = faults().fail(Call::eq_open)) return error;
  fid_fabric* fabric = Fabric::from(parent).inner.get();
  if (fabric == nullptr) return -FI_ENOSYS;
  auto events = std::make_unique<EventQueue>(FI_CLASS_EQ, &events_base, context);
  events->ops = &events_calls;
  fi_eq_attr wish = *attributes;
  if (wish.wait_obj == FI_WAIT_SET) wish.wait_set = WaitSet::from(wish.wait_set).inner.get();
  const auto open = [&](auto inner) { return fi_eq_open(fabric, &wish, inner, &events->fid); };
  if (const int error = real::open(events->inner, open)) return error;
  *out = events.release();
  return 0;
}

int open_listener(fid_fabric* parent, fi_info* offer, fid_pep** out, void* context) {
  if (const int error = faults().fail(Call::passive_ep)) return error;
  fid_fabric* fabric = Fabric::from(parent).inner.get();
  if (fabric == nullptr) return -FI_ENOSYS;
  auto listener = std::make_unique<Listener>(FI_CLASS_PEP, &listener_base, context);
  listener->cm = &listener_calls;
  const auto open = [&](auto inner) { return fi_passive_ep(fabric, offer, inner, &listener->fid); };
  if (const int error = real::open(listener->inner, open)) return error;
  *out = listener.release();
  return 0;
}

}  // namespace shim
