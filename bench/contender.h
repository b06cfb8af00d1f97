// Who is measured, as the command line names them.
#pragma once

#include <string>
#include <vector>

namespace weft::bench {

// One way to move the data. With no plugin and no network, NCCL chooses as the site has set it up.
struct Setup {
  std::string plugin;                    // its file
  std::string network;                   // one of NCCL's own, by its name
  bool is_own_weft = false;              // the plugin came with this program
  unsigned streams = 0;                  // of plain sockets; 0: NCCL
  std::vector<std::string> environment;  // VARIABLE=value

  std::string text() const;
  bool suits(bool real_hosts) const;
  bool operator==(const Setup&) const = default;
};

struct Contender {
  std::string label;
  std::vector<Setup> setups;  // at each point, the fastest of them stands for the contender
};

// "[LABEL:]WHAT [VARIABLE=value]...", where WHAT is weft, site, ib, socket, socket-best, limit or a
// file.
Contender parse_contender(const std::string& text);

}  // namespace weft::bench
