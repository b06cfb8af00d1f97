// The default directory for dumps, which `weft run` puts in WEFT_DUMP_DIR.
//
// Nobody looks after it, so Weft does: only its user can enter it, and it is bounded in size and
// age. Weft deletes nothing in any other directory.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace weft {

// The places that the directory may have for this user, the best first. None need exist.
std::vector<std::string> dump_stores();
bool is_dump_store(const std::string& directory);

// The first place that this user can write to, and that is nobody else's. Throws if there is none.
std::string choose_dump_store();

// Whether the directory exists, is no link, and belongs to this user.
bool is_own_directory(const std::string& directory);

// Makes the store if need be, and closes it to other users. Throws the cause, as an Error or
// a std::system_error.
void open_dump_store(const std::string& store);

// Deletes the dumps that are past the bounds, the oldest first. Dumps from `trouble_began` on, a
// wall time, go last and the newest first, because the first dumps of a failure show its cause.
void prune_dump_store(const std::string& store, Time trouble_began = Time::max());

}  // namespace weft
