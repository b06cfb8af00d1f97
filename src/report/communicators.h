// The process's operation logs. Any thread may call these.
//
// NCCL knows a log by its place, and never holds a pointer. A closed log stays, and is reported,
// until a new communicator takes its place: a proxy thread that is shared with another communicator
// may still have news for it.
#pragma once

#include "report/operation_log.h"

namespace weft {

inline constexpr size_t most_logs = 4096;

// Returns the log's place. Throws if there is none left.
size_t open_log(const CommunicatorReport& communicator);
// Null if there is no such log. It neither waits nor fails.
OperationLog* log_at(size_t place);
std::vector<CommunicatorReport> communicator_reports();
// For the moment when NCCL has no communicator left, and so no thread that could call.
void free_logs();

}  // namespace weft
