// Reports and dumps as text: lines of tab-separated printable ASCII, each beginning with its kind.
// docs/monitoring.md lists the fields. A reader skips the kinds and the further fields that it does
// not know, so the version changes only when a field changes its meaning. A new figure needs a new
// kind of line, since the line in a stored dump would lack the field and be refused.
#pragma once

#include "report/report.h"

namespace weft {

// A dump begins with this, and then its version.
inline constexpr std::string_view dump_magic = "weft-dump ";
// The most bytes that are read of a dump, or of a process's report. A rank that has 16,384 peers
// writes about 16 MiB.
inline constexpr size_t largest_dump = 64 << 20;

const char* name_of(PathState state);
const char* name_of(Choice choice);
const char* name_of(EventKind kind);
const char* name_of(DumpReason reason);
const char* name_of(RecordedOperation::State state);

// Unlike a dump, it has the secrets for queries.
std::string report_text(const Report& report);
// Takes what it can: a line with a field that is missing or malformed is skipped. Throws an Error
// if the text is past a limit of the format.
Report parse_report(std::string_view text);

// A report's text behind a line with its size, by which a caller knows whether all of it has come.
std::string sized(const std::string& text);
bool is_cut_short(std::string_view text);

std::string dump_text(const Dump& dump);
// Throws an Error that says what is wrong, unless it is a whole dump of a known version.
Dump parse_dump(std::string_view text);

}  // namespace weft
