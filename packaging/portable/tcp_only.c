// libfabric-tcp.so.1, where the libfabric behind it has many providers. It shows Weft only tcp, and
// stands in for the libraries that the others need. The weft_ names come from libfabric.sh.
#include <errno.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

__typeof__(fi_version) weft_fi_version;
__typeof__(fi_getinfo) weft_fi_getinfo;
__typeof__(fi_dupinfo) weft_fi_dupinfo;
__typeof__(fi_freeinfo) weft_fi_freeinfo;
__typeof__(fi_fabric) weft_fi_fabric;
__typeof__(fi_strerror) weft_fi_strerror;

// Every function of rdma-core and libnl, and dlopen. So libfabric loads no provider from a file and
// finds no RDMA device. Without a device it has no use for those that return 0 for success.
void* weft_absent(void) {
  errno = ENOSYS;
  return NULL;
}

// efa starts even with no device, and aborts the process over some of its settings.
char* weft_getenv(const char* name) {
  return strncmp(name, "FI_EFA_", strlen("FI_EFA_")) == 0 ? NULL : getenv(name);
}

static void keep_tcp(struct fi_info** link) {
  while (*link != NULL) {
    struct fi_info* entry = *link;
    if (strcmp(entry->fabric_attr->prov_name, "tcp") == 0) {
      link = &entry->next;
    } else {
      *link = entry->next;
      entry->next = NULL;
      weft_fi_freeinfo(entry);
    }
  }
}

// Hints that name tcp keep the other providers from looking at the host. The answer may still have
// those that are layered on tcp, and with FI_PROV_ATTR_ONLY it has them all.
int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const struct fi_info* hints, struct fi_info** info) {
  struct fi_info* narrowed = NULL;
  if (hints != NULL && hints->fabric_attr != NULL && hints->fabric_attr->prov_name == NULL) {
    narrowed = weft_fi_dupinfo(hints);
    if (narrowed == NULL) return -FI_ENOMEM;
    narrowed->fabric_attr->prov_name = strdup("tcp");
    hints = narrowed;
  }
  const int result = weft_fi_getinfo(version, node, service, flags, hints, info);
  weft_fi_freeinfo(narrowed);
  if (result != 0) return result;
  keep_tcp(info);
  return *info != NULL ? 0 : -FI_ENODATA;
}

uint32_t fi_version(void) { return weft_fi_version(); }

struct fi_info* fi_dupinfo(const struct fi_info* info) {
  return weft_fi_dupinfo(info);
}

void fi_freeinfo(struct fi_info* info) { weft_fi_freeinfo(info); }

int fi_fabric(struct fi_fabric_attr* attr, struct fid_fabric** fabric, void* context) {
  return weft_fi_fabric(attr, fabric, context);
}

const char* fi_strerror(int errnum) { return weft_fi_strerror(errnum); }
