// Any text is either refused as bad input, or is a size that survives being written and read again.

#include <cstdlib>
#include <optional>

#include <pippin/error.h>
#include <pippin/size.h>

namespace {

std::optional<std::uint64_t> try_to_parse(std::string_view text) {
  try {
    return pippin::parse_size(text);
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kInvalidArgument) throw;
    return std::nullopt;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (const std::optional<std::uint64_t> bytes = try_to_parse({data, size})) {
    const std::uint64_t rounded = pippin::parse_size(pippin::format_size(*bytes));
    if (rounded > *bytes + *bytes / 16 || rounded < *bytes - *bytes / 16) std::abort();
  }
  return 0;
}
