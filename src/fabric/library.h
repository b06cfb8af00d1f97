// Finds and loads libfabric at run time, so that one binary serves hosts that keep it anywhere, and
// can say so when there is none. docs/installing.md gives the order of the search.
//
// libfabric exports only a few functions; the rest are inline calls through its objects. library.cc
// defines those few, hidden, so the other code calls them by their usual names.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace weft {

struct Libfabric {
  const char* file;
  // It was in the process before Weft, so at exit its destructor runs before Weft's.
  bool came_first;

  decltype(fi_version)* version;
  decltype(fi_getinfo)* getinfo;
  decltype(fi_dupinfo)* dupinfo;
  decltype(fi_freeinfo)* freeinfo;
  decltype(fi_fabric)* fabric;
  decltype(fi_strerror)* strerror;
};

// The first call loads it, or throws with the remedy. It is never unloaded: destructors in its
// dependencies would put back the signal handlers that the application had at the time of loading.
const Libfabric& libfabric();

}  // namespace weft
