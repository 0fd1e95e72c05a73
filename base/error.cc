#include <pippin/error.h>

namespace pippin {
namespace {

class Category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "pippin"; }

  std::string message(int code) const override {
    switch (static_cast<Errc>(code)) {
      case Errc::kInvalidArgument: return "invalid argument";
      case Errc::kMisuse: return "misuse";
      case Errc::kUnavailable: return "unavailable";
      case Errc::kDenied: return "denied";
      case Errc::kIncompatible: return "incompatible version";
      case Errc::kFull: return "full";
      case Errc::kTimedOut: return "timed out";
      case Errc::kConnectionLost: return "connection lost";
      case Errc::kOutcomeUnknown: return "outcome unknown";
      case Errc::kCorrupt: return "corrupt data";
      case Errc::kInterrupted: return "interrupted";
      case Errc::kCancelled: return "cancelled";
      case Errc::kNotFound: return "not found";
      case Errc::kFailed: return "failed";
    }
    return "unknown error";
  }
};

constinit const Category kCategory;

}  // namespace

std::error_code make_error_code(Errc code) noexcept { return {static_cast<int>(code), kCategory}; }

Error::Error(Errc code, const std::string& message)
    : std::system_error{make_error_code(code)}, message_{message} {}

}  // namespace pippin
