// NCCL's configuration files: NCCL_CONF_FILE or else ~/.nccl.conf, and then /etc/nccl.conf.
//
// NCCL copies them into the environment before it loads a plugin, so the library, and libfabric
// too, find their variables there. The `weft` command does the same when it starts.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace weft {

struct NcclConf {
  std::map<std::string, std::string> file_of;  // for each variable that a file has set
  std::vector<std::string> problems;           // lines that NCCL does not read as they were meant
  std::vector<std::string> refusals;           // files that Weft has not read, with the cause
};

// The first call sets each variable that is still unset, and must come before any thread starts.
// Later calls only return what it found.
const NcclConf& adopt_nccl_conf();

}  // namespace weft
