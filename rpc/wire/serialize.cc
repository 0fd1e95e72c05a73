#include <pippin/rpc/serialize.h>

#include "base/bytes.h"
#include "base/fail.h"

namespace pippin::rpc {
namespace {

std::string explain_fault(wire::Fault fault, std::size_t at, std::size_t number) {
  using enum wire::Fault;
  switch (fault) {
    case kTooLarge:
      return fmt::format("it has {} bytes, and the limit is {}", number, kMaxMessageSize);
    case kTooDeep: return fmt::format("at byte {} it nests more than {} deep", at, kMaxDepth);
    case kTruncated:
      return fmt::format("it ends too soon: {} bytes are due at byte {}", number, at);
    case kOverlong: return fmt::format("{} bytes are left over from byte {} on", number, at);
    case kWrongLength: return fmt::format("the length {} at byte {} is wrong", number, at);
    case kBadFlag: return fmt::format("byte {} is a flag, but holds {}", at, number);
    case kBadAlternative:
      return fmt::format("byte {} chooses alternative {}, which its variant lacks", at, number);
    case kExpands:
      return fmt::format(
          "its {} bytes would take {} in vectors and strings; receive it as an "
          "rpc::List, which takes none",
          at, number);
    default: return "it is damaged";
  }
}

/// Drops a struct's remaining fields, up to its closing brace.
std::string_view without_fields(std::string_view text) {
  for (int depth = 0; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '{') ++depth;
    if (text.front() == '}' && depth-- == 0) break;
  }
  return text;
}

}  // namespace

// Past `kLongRun`, the C library may use `rep movsb`. On AMD's Zen 3 that is 15 times slower if the
// target lies just behind the source within a page, as it does for neighbors on the heap whose
// size is a power of two (glibc's bug 30994).
void wire::copy_long_run(std::byte* to, const std::byte* from, std::size_t size) {
  const auto lead = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  const std::size_t step = lead % (4 * kKiB) < 32 ? kLongRun : size;
  for (std::size_t at = 0; at < size; at += step) {
    std::memcpy(to + at, from + at, std::min(step, size - at));
  }
}

void wire::refuse_to_encode(Fault fault, std::size_t number) {
  switch (fault) {
    case Fault::kTooLarge:
      fail(Errc::kInvalidArgument,
           "cannot encode a message of {} bytes: the limit is {}; send it in parts", number,
           kMaxMessageSize);
    case Fault::kTooDeep:
      fail(Errc::kInvalidArgument,
           "cannot encode a value that nests more than {} deep; flatten it into a vector",
           kMaxDepth);
    case Fault::kTruncated:
      fail(Errc::kInvalidArgument,
           "cannot encode a message of {} bytes in less room; ask rpc::encoded_size first", number);
    default: fail(Errc::kInvalidArgument, "cannot encode a variant that an exception left empty");
  }
}

void wire::refuse_to_decode(Fault fault, std::size_t at, std::size_t number) {
  if (fault == Fault::kMisaligned) {
    fail(Errc::kInvalidArgument,
         "cannot decode the view at byte {}: the message must start at a multiple of {}; put it "
         "in an rpc::Buffer",
         at, number);
  }
  fail(Errc::kCorrupt, "cannot decode a message: {}", explain_fault(fault, at, number));
}

bool are_compatible(std::string_view one, std::string_view other) {
  while (!one.empty() && !other.empty()) {
    if (one.front() == '+' && other.front() == '}') {
      one = without_fields(one);
    } else if (one.front() == '}' && other.front() == '+') {
      other = without_fields(other);
    } else if (one.front() == other.front()) {
      one.remove_prefix(1);
      other.remove_prefix(1);
    } else {
      return false;
    }
  }
  return one.empty() && other.empty();
}

std::string wire::without_added_fields(std::string_view fingerprint) {
  std::string first_version;
  for (; !fingerprint.empty(); fingerprint.remove_prefix(1)) {
    if (fingerprint.front() == '+') fingerprint = without_fields(fingerprint);
    if (fingerprint.empty()) break;
    first_version += fingerprint.front();
  }
  return first_version;
}

}  // namespace pippin::rpc
