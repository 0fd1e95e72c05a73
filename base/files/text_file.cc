#include "base/files/text_file.h"

#include <iconv.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <optional>

#include <pippin/size.h>

#include "base/files/messages.h"

namespace pippin {
namespace {

/// `bytes` begin with a byte order mark. Returns nothing if they are not UTF-16.
std::optional<std::string> from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) != -1) {
    ::iconv(converter, &from, &unread, &to, &room);
    ::iconv_close(converter);
  }
  if (unread != 0) return std::nullopt;
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string read_text_file(const std::string& path, std::size_t limit) {
  constexpr std::size_t kPiece = std::size_t{64} * 1024;
  std::ifstream file{path, std::ios::binary};
  std::string bytes;
  while (file && bytes.size() <= limit) {
    const std::size_t size = bytes.size();
    bytes.resize(size + kPiece);
    file.read(&bytes[size], kPiece);
    bytes.resize(size + static_cast<std::size_t>(file.gcount()));
    if (size == 0 && bytes.starts_with(std::string(4, '\0'))) break;  // It is refused below.
  }
  if (!file.is_open() || file.bad()) {
    const std::string reason = std::generic_category().message(errno);
    refuse("cannot read {}: {}", escape(path), reason);
  }
  if (bytes.size() > limit) refuse("{} is past the limit of {}", escape(path), format_size(limit));
  return decode_text(std::move(bytes), path);
}

std::string decode_text(std::string bytes, std::string_view name) {
  constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::optional<std::string> decoded = utf16 ? from_utf16(std::move(bytes)) : std::move(bytes);
  if (!decoded) refuse("cannot decode {} as UTF-16; save it as UTF-8", escape(name));
  std::string text = std::move(*decoded);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  if (text.find('\0') != std::string::npos) {
    refuse("{} holds NUL bytes, so it is not plain text; save it as UTF-8", escape(name));
  }
  return text;
}

std::string take_unicode_escapes(std::string_view& text, std::string_view place) {
  constexpr std::size_t kDigits = 4;
  std::string units = "\xFE\xFF";
  for (; text.starts_with("\\u"); text.remove_prefix(2 + kDigits)) {
    const std::string_view digits = text.substr(2, kDigits);
    const char* const end = digits.data() + digits.size();
    std::uint16_t unit = 0;
    if (digits.size() != kDigits || std::from_chars(digits.data(), end, unit, 16).ptr != end) {
      refuse(R"({}: \u needs four hexadecimal digits; write a backslash as \\)", place);
    }
    units += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  std::optional<std::string> characters = from_utf16(std::move(units));
  if (!characters) {
    refuse(R"({}: a \u escape is half of a surrogate pair; write both, as in \uD83D\uDE00)", place);
  }
  return std::move(*characters);
}

}  // namespace pippin
