#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pippin {

/// Reads a number of bytes as people write it: `4096`, `512MiB`, `4G`, `1.5 gb`. Every unit is a
/// power of 1,024. Throws `Errc::kInvalidArgument`.
std::uint64_t parse_size(std::string_view text);

/// Writes a number of bytes for people to read, such as `1.5 GiB`.
std::string format_size(std::uint64_t bytes);

}  // namespace pippin
