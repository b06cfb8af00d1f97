#include "support/usage.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <vector>

namespace weft::test {
namespace {

std::vector<std::string> entries_of(const char* path) {
  DIR* directory = opendir(path);
  if (directory == nullptr) throw Failure(std::string("cannot read ") + path);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  return names;
}

}  // namespace

long open_descriptors() { return std::ssize(entries_of("/proc/self/fd")) - 1; }

std::vector<int> ip_sockets() {
  std::vector<int> sockets;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int family = 0;
    socklen_t size = sizeof family;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &size);
    if (family == AF_INET || family == AF_INET6) sockets.push_back(descriptor);
  }
  return sockets;
}

std::set<uint16_t> listening_ports() {
  std::set<uint16_t> ports;
  for (const int socket : ip_sockets()) {
    sockaddr_in name{};  // IPv6 has its port in the same place
    int listens = 0;
    socklen_t sizes[] = {sizeof name, sizeof listens};
    getsockname(socket, reinterpret_cast<sockaddr*>(&name), &sizes[0]);
    getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &sizes[1]);
    if (listens != 0) ports.insert(ntohs(name.sin_port));
  }
  return ports;
}

long running_threads() { return std::ssize(entries_of("/proc/self/task")); }

long threads_named(const std::string& name) {
  return std::ranges::count_if(entries_of("/proc/self/task"), [&](const std::string& thread) {
    std::string its_name;
    std::getline(std::ifstream("/proc/self/task/" + thread + "/comm"), its_name);
    return its_name == name;
  });
}

long heap_bytes() {
  if (void* sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes")) {
    return reinterpret_cast<size_t (*)()>(sanitizer)();
  }
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

long resident_bytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

Seconds processor_time() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

bool is_mapped(const std::string& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

}  // namespace weft::test
