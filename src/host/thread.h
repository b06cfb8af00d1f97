// Starts the library's own threads.
#pragma once

#include <functional>
#include <thread>

namespace weft {

// The thread takes none of the application's signals. `name` has at most 15 characters.
std::thread start_thread(const char* name, std::function<void()> body);

// Keeps a library loaded for good, for a thread that may run its code after dlclose. This takes the
// loader's lock, so it is not for a thread that dlclose may be waiting for.
void pin_library_at(const void* address);

}  // namespace weft
