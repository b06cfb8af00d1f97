// Where `weft stats` calls. host/presence.h gives the socket's name and the form of a report.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "transport/socket.h"

namespace weft {

// Nothing here waits, so a visitor who does not read holds nobody up.
class Reception {
 public:
  Reception();

  // Readable when a visitor waits. It is -1 in a sandbox that forbids the socket.
  int descriptor() const { return listener_.get(); }
  // Takes in one visitor. The report is made only for our own user.
  void admit(const std::function<std::string()>& report);
  // Sends what the visitors' sockets take, and says whether more is left.
  bool serve();

 private:
  struct Visit {
    PrivateDescriptor socket;
    std::string unsent;
  };

  PrivateDescriptor listener_;
  std::vector<Visit> visits_;
};

}  // namespace weft
