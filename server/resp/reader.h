#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pippin::serve::resp {

/// The number that `text` spells in the one way that Redis would write it.
std::optional<std::int64_t> strict_integer(std::string_view text);

/// Cuts a stream into requests: arrays of bulk strings, or inline lines. It reserves nothing for a
/// declared length, and looks at each byte a bounded number of times however slowly they come.
class Reader {
 public:
  struct Limits {
    std::size_t value;
    std::size_t request;
    bool is_unauthenticated = false;  ///< It may send only what a log-in takes.
  };

  enum class Outcome {
    kIncomplete,
    kRequest,    ///< It may have no arguments, and is then to be ignored.
    kRefused,    ///< It is past a limit. The rest of it will be passed over.
    kMalformed,  ///< Nothing behind it can be read.
  };

  static constexpr std::size_t kMostArguments = std::size_t{1} << 20;
  static constexpr std::size_t kLongestLine = std::size_t{64} * 1024;

  /// Drops what it has read from `input`; the rest must be at the front of the next call's. Adds a
  /// request's arguments, which view the input, or last until `forget`.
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
