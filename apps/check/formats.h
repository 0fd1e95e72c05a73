#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "apps/check/history.h"

// Each reader throws `Errc::kInvalidArgument`, naming `file` and the line.
namespace pippin::check {

/// Tells the format from the text, and reads it.
History parse_history(std::string_view text, std::string_view file);

History parse_pippin_history(std::string_view text, std::string_view file);
History parse_jepsen_history(std::string_view text, std::string_view file);

/// In Pippin's format. Keys and values must be UTF-8, and no call may append.
void write_history(const History& history, std::ostream& out);

/// A file that is created at once, so that a bad path is refused before a long run.
class HistoryFile {
 public:
  explicit HistoryFile(const std::string& path);
  void write(const History& history);

 private:
  std::string path_;
  std::ofstream out_;
};

[[noreturn]] void reject_line(std::string_view file, std::size_t line, std::string_view why);

/// Adds a call, unless the history has all that it may.
void add_call(History& history, Call call, std::string_view file);

}  // namespace pippin::check
