#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include <pippin/function_ref.h>

namespace pippin::apps {

/// An output file whose path is checked at construction, so that a bad path is refused before a
/// long run. An existing file stays until `write`, and is replaced only if it is empty or of the
/// same kind.
class OutputFile {
 public:
  struct Kind {
    std::string_view name;   ///< Also the name of the flag that gives the path.
    std::string_view magic;  ///< Text that every such file has in its first 256 bytes.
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
