#include "apps/check/formats.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/fail.h"
#include "base/text.h"

namespace pippin::check {

History parse_history(std::string_view text, std::string_view file) {
  const std::string_view content = trim(text);
  const bool is_json = content.starts_with('{') && trim(content.substr(1)).starts_with('"');
  return is_json ? parse_pippin_history(text, file) : parse_jepsen_history(text, file);
}

HistoryFile::HistoryFile(std::string path) : path_{std::move(path)} {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  const fs::path tried =
      fs::exists(status) ? fs::path{path_} : fs::absolute(path_, ignored).parent_path() / "";
  errno = EISDIR;
  if (fs::is_directory(status) || ::access(tried.c_str(), W_OK) != 0) {
    fail(Errc::kInvalidArgument, "cannot create the history {}: {}", quote(path_),
         describe_errno(errno));
  }
  if (!fs::is_regular_file(status)) return;
  std::string start(256, '\0');
  const bool is_empty = std::ifstream{path_}.read(start.data(), std::ssize(start)).gcount() == 0;
  if (!is_empty && start.find(kMagic) == std::string::npos) {
    fail(Errc::kInvalidArgument, "{} exists and is not a history; give --history another file",
         quote(path_));
  }
}

void HistoryFile::write(const History& history) const {
  std::ofstream out{path_, std::ios::binary};
  write_history(history, out);
  out.close();
  if (out) return;
  fail(Errc::kUnavailable, "cannot write the history {}: {}", quote(path_), describe_errno(errno));
}

void reject_line(std::string_view file, std::size_t line, std::string_view why) {
  fail(Errc::kInvalidArgument, "{}, line {}: {}", quote(file), line, why);
}

void add_call(History& history, Call call, std::string_view file) {
  if (history.calls.size() == History::kMaxCalls) {
    reject_line(
        file, call.line,
        fmt::format("a history is limited to {} calls; split it by key", History::kMaxCalls));
  }
  history.calls.push_back(std::move(call));
}

}  // namespace pippin::check
