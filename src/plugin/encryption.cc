#include "plugin/encryption.h"

#include <link.h>

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "plugin/nccl_library.h"

namespace weft {
namespace {

// It came with NCCL 2.32, which uses this table or a later one.
constexpr std::string_view encryption_call = "ncclSetEncryption";
constexpr int table_of_encryption_call = 12;

// A segment has gaps between its objects. In a program that was built with AddressSanitizer, the C
// library's searches would report those as an overflow.
[[gnu::no_sanitize_address]] bool has_call_name(std::string_view segment) {
  const char* const text = segment.data();
  const char* const name = encryption_call.data();
  constexpr size_t length = encryption_call.size();
  const size_t size = segment.size();
  for (size_t at = 0; at + length <= size; ++at) {
    size_t same = 0;
    while (same < length && text[at + same] == name[same]) ++same;
    if (same == length) return true;
  }
  return false;
}

// Whether the constants of the library or program that holds `code` contain the call's name.
bool mentions_encryption_call(const void* code) {
  const auto search = [](dl_phdr_info* object, size_t /*size*/, void* address) {
    const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto text_of = [&](const ElfW(Phdr) & segment) {
      const bool is_constant =
          segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives its addresses as numbers
      return std::string_view(reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr),
                              is_constant ? segment.p_memsz : 0);
    };
    const auto holds_code = [&](const ElfW(Phdr) & segment) {
      return address >= text_of(segment).begin() && address < text_of(segment).end();
    };
    return int{std::ranges::any_of(segments, holds_code) &&
               std::ranges::any_of(segments, has_call_name, text_of)};
  };
  return dl_iterate_phdr(search, const_cast<void*>(code)) != 0;
}

// NCCL keeps what ncclSetEncryption was told to itself, so all that a plugin can see is whether
// this NCCL has the call. One that is linked into its program hides its symbols, but not its
// errors.
bool nccl_may_encrypt(abi::Logger logger, int version) {
  if (version < table_of_encryption_call) return false;
  if (nccl_function(logger, std::string(encryption_call).c_str()) != nullptr) return true;
  return nccl_function(logger, "ncclGetVersion") == nullptr &&
         mentions_encryption_call(reinterpret_cast<const void*>(logger));
}

}  // namespace

Choice choose_encryption(const Settings& settings, std::span<const DevicePlan> devices,
                         abi::Logger logger, int version) {
  const bool has_key = !settings.key_file.empty();
  if (settings.encrypt == Choice::off && has_key) {
    throw Error(Status::invalid_usage,
                "WEFT_KEY_FILE is set, and WEFT_ENCRYPT is off: unset the one that is not meant");
  }
  const Nic* nic = devices.empty() ? nullptr : &devices.front().rails.front();
  const bool can_encrypt = nic != nullptr && can_pack(*nic);
  const auto refuse = [&](const char* asker, const char* remedy) {
    throw Error(
        Status::invalid_usage,
        "{} for encryption, which Weft has only on TCP: {}. Set FI_PROVIDER=tcp to use that{}",
        asker,
        nic == nullptr ? "this host has an RDMA fabric"
                       : format("provider {} is in use", nic->provider),
        remedy);
  };
  if (settings.asks_for_encryption()) {
    if (!can_encrypt) refuse(has_key ? "WEFT_KEY_FILE asks" : "WEFT_ENCRYPT asks", "");
    log::info("Encrypting all traffic, {}", has_key ? "with the key file" : "without a key file");
    return Choice::on;
  }
  if (settings.encrypt == Choice::off || nic == nullptr || !nccl_may_encrypt(logger, version)) {
    return Choice::off;
  }
  // NCCL leaves its own RDMA in the clear, but would encrypt what crosses a plain IP network.
  if (!can_encrypt && nic->interface) {
    refuse("This NCCL may have been asked", ", or WEFT_ENCRYPT=off if it has not");
  }
  log::info(
      "Encrypting {}, since this NCCL may have been told to encrypt its own sockets. If it has "
      "not, WEFT_ENCRYPT=off saves the time",
      can_encrypt ? "all traffic" : "the sideband, but not the data on the RDMA fabric");
  return Choice::on;
}

}  // namespace weft
