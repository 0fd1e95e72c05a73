#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pippin {

inline constexpr std::size_t kMaxSettingsFile = std::size_t{1024} * 1024;

/// The text of a file or a pipe, decoded by `decode_text`.
std::string read_text_file(const std::string& path, std::size_t limit = kMaxSettingsFile);

/// Drops a byte order mark, and converts to UTF-8 if the mark is UTF-16's. Throws
/// `Errc::kInvalidArgument` if the bytes are not text, with `name` in the message.
std::string decode_text(std::string bytes, std::string_view name);

/// Removes the `\uXXXX` escapes with which `text` begins, and returns their characters in UTF-8. As
/// in Java, each is a unit of UTF-16, so a character may take two. `place` begins any message.
std::string take_unicode_escapes(std::string_view& text, std::string_view place);

}  // namespace pippin
