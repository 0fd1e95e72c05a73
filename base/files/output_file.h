#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include <pippin/function_ref.h>

namespace pippin::apps {

/// A path that is tried at once, so that a bad one is refused before a long run. What is there
/// stays until `write`, and is replaced only if it is of the same kind.
class OutputFile {
 public:
  struct Kind {
    std::string_view name;   ///< Also that of its flag.
    std::string_view magic;  ///< What each has in its first 256 bytes.
  };

  /// Throws `Errc::kInvalidArgument`.
  OutputFile(Kind kind, std::string path);

  /// Throws `Errc::kUnavailable`.
  void write(FunctionRef<void(std::ostream&)> fill) const;

 private:
  Kind kind_;
  std::string path_;
};

}  // namespace pippin::apps
