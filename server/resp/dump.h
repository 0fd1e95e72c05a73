#pragma once

#include <string>

#include "server/entry.h"

// The payloads of DUMP and RESTORE: one value in Redis's RDB format, its version, and a checksum.
namespace pippin::serve::resp {

std::string dump_of(const Entry& entry);

/// Adds the version and the checksum to a value in RDB.
std::string sealed(std::string value);

struct Restored {
  Kind kind = Kind::kString;
  std::string value{};
};

/// Throws a `Refusal` for a payload that is damaged, is no string or hash, or would be longer than
/// `longest`.
Restored restore_from(std::string_view payload, std::size_t longest);

}  // namespace pippin::serve::resp
