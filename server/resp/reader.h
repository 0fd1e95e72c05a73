#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pippin::serve::resp {

/// Parses an integer, accepting only the canonical form that Redis itself would write.
std::optional<std::int64_t> strict_integer(std::string_view text);

/// Splits a stream into requests: arrays of bulk strings, or inline lines. It allocates nothing for
/// a declared length, and looks at each byte a bounded number of times, however slowly bytes
/// arrive.
class Reader {
 public:
  struct Limits {
    std::size_t value;
    std::size_t request;
    bool is_unauthenticated = false;  ///< If set, only requests as small as a log-in are accepted.
  };

  enum class Outcome {
    kIncomplete,
    kRequest,    ///< A request without arguments is to be ignored.
    kRefused,    ///< The request exceeds a limit. The rest of it will be skipped.
    kMalformed,  ///< The rest of the stream cannot be parsed.
  };

  static constexpr std::size_t kMostArguments = std::size_t{1} << 20;
  static constexpr std::size_t kLongestLine = std::size_t{64} * 1024;

  /// Drops what it has read from `input`; the rest must be at the front of the next call's input.
  /// Appends the request's arguments to `args`. They point into the input, or into storage of the
  /// reader that lasts until `forget`.
  Outcome read(std::string_view& input, const Limits& limits, std::vector<std::string_view>& args);

  void forget() { unquoted_.clear(); }

  /// Why a request was refused or malformed, as an error for the client.
  const std::string& problem() const { return problem_; }

 private:
  /// How far the request at the front has been checked.
  struct Progress {
    std::size_t bytes = 0;
    std::size_t arguments_left = 0;
  };

  Outcome read_array(std::string_view& input, const Limits& limits,
                     std::vector<std::string_view>& args);
  Outcome read_arguments(std::string_view& input, const Limits& limits,
                         std::vector<std::string_view>* args);
  Outcome read_line(std::string_view& input, const Limits& limits,
                    std::vector<std::string_view>& args);
  Outcome pass_over(std::string_view& input);
  Outcome read_bulk_header(std::string_view input, std::size_t& at, std::size_t& size);
  Outcome refuse(std::string_view& input, std::size_t at, std::size_t size, const Limits& limits);
  Outcome name_limit(std::size_t size, const Limits& limits);
  Outcome malformed(std::string_view why);

  Progress checked_;
  Progress ignored_;  // What is left of a request that was refused.
  std::list<std::string> unquoted_;
  std::string problem_;
};

}  // namespace pippin::serve::resp
