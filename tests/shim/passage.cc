// The wire that passes every operation to the real provider.
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "objects.h"

namespace shim {
namespace {

class Passage : public Wire {
 public:
  Passage(Endpoint& endpoint, real::Owned<fid_ep> inner)
      : endpoint_(endpoint), inner_(std::move(inner)) {}

  // Before 1.18, tcp crashes on closing an endpoint that has no address table.
  ~Passage() override {
    if (has_table_ || endpoint_.needs_connection()) return;
    fi_av_attr attributes{};
    const auto open = [&](auto out) {
      return fi_av_open(endpoint_.domain.inner.get(), &attributes, out, nullptr);
    };
    if (real::open(spare_table_, open) == 0) fi_ep_bind(inner_.get(), &spare_table_->fid, 0);
  }

  int set_option(int level, int option, const void* value, size_t size) override {
    return fi_setopt(&inner_->fid, level, option, value, size);
  }
  int get_option(int level, int option, void* value, size_t* size) override {
    return fi_getopt(&inner_->fid, level, option, value, size);
  }
  int name(void* address, size_t* size) override { return fi_getname(&inner_->fid, address, size); }
  ssize_t cancel(Operation& operation) override {
    return fi_cancel(&inner_->fid, operation.real_context);
  }
  void progress() override {}  // reading the real queue does it

  int enable() override {
    fid_ep* inner = inner_.get();
    const bool connects = endpoint_.needs_connection();
    int error = fi_ep_bind(
        inner, connects ? &endpoint_.events->inner->fid : &endpoint_.table->inner->fid, 0);
    has_table_ = error == 0 && !connects;
    if (error == 0) error = fi_ep_bind(inner, &endpoint_.transmit_queue->inner->fid, FI_TRANSMIT);
    if (error == 0) error = fi_ep_bind(inner, &endpoint_.receive_queue->inner->fid, FI_RECV);
    return error != 0 ? error : fi_enable(inner);
  }

  ssize_t submit(Operation& operation) override {
    void* descriptors[Operation::most_parts] = {};
    for (size_t i = 0; i < operation.count; ++i) {
      const Region* region = operation.regions[i];
      if (region != nullptr) descriptors[i] = fi_mr_desc(region->inner.get());
    }
    RealContext*& context = operation.real_context;
    if (context == nullptr) context = &endpoint_.domain.take_real_context();
    *context = {.operation = &operation, .callers = operation.context};
    const iovec* parts = operation.parts.data();
    const fi_msg plain{parts,          descriptors, operation.count,
                       operation.peer, context,     operation.data};
    const fi_msg_tagged tagged{parts,         descriptors,      operation.count, operation.peer,
                               operation.tag, operation.ignore, context,         operation.data};
    const fi_rma_iov range{operation.address, operation.size, operation.key};
    const fi_msg_rma rma{parts,  descriptors, operation.count, operation.peer,
                         &range, 1,           context,         operation.data};
    // A fault may keep the next post from the provider, which would then never end its batch.
    const uint64_t flags = (operation.flags & ~FI_MORE) | FI_COMPLETION;
    switch (operation.call) {
      case Call::send: return fi_sendmsg(inner_.get(), &plain, flags);
      case Call::recv: return fi_recvmsg(inner_.get(), &plain, flags);
      case Call::tsend: return fi_tsendmsg(inner_.get(), &tagged, flags);
      case Call::trecv: return fi_trecvmsg(inner_.get(), &tagged, flags);
      case Call::write: return fi_writemsg(inner_.get(), &rma, flags);
      default: return fi_readmsg(inner_.get(), &rma, flags);
    }
  }

 private:
  Endpoint& endpoint_;
  real::Owned<fid_av> spare_table_;
  real::Owned<fid_ep> inner_;
  bool has_table_ = false;
};

}  // namespace

RealContext& Domain::take_real_context() {
  constexpr size_t count = 1 << 15;
  require(operations.size() < count, "more than {} operations are open", count);
  if (!real_contexts) real_contexts = std::make_unique_for_overwrite<RealContext[]>(count);
  for (;;) {
    const bool fresh = real_contexts_taken < count;
    RealContext& next = real_contexts[real_contexts_taken++ % count];
    if (fresh || next.operation == nullptr) return next;
  }
}

int open_passage(Endpoint& endpoint, std::unique_ptr<Wire>& out) {
  real::Owned<fid_ep> inner;
  const int error = real::open(inner, [&](auto opened) {
    return fi_endpoint(endpoint.domain.inner.get(), endpoint.info.get(), opened, &endpoint.fid);
  });
  endpoint.inner = inner.get();
  if (error == 0) out = std::make_unique<Passage>(endpoint, std::move(inner));
  return error;
}

}  // namespace shim
