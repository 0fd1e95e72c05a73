#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"

namespace pippin::test {

/// How a process ended, and all that it printed.
struct Outcome {
  int status = 0;  ///< Its exit status, or 128 plus the signal that killed it.
  std::string out;
  std::string err;
};

/// A child process, killed when this goes or when the test program dies. Every wait has a deadline,
/// and throws past it. The calls block the thread.
class Process {
 public:
  static constexpr std::chrono::seconds kPatience{120};

  /// `command[0]` is looked up in PATH. Each of `environment` is `NAME=VALUE`.
  explicit Process(const std::vector<std::string>& command,
                   const std::vector<std::string>& environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;

  /// Waits for a whole line with `text` in it, on either stream, and returns the rest of that line.
  std::string await_line(std::string_view text, std::chrono::seconds patience = kPatience);

  Outcome wait(std::chrono::seconds patience = kPatience);

 private:
  bool has_ended();

  FileDescriptor out_;
  FileDescriptor err_;
  pid_t pid_ = 0;
  int status_ = -1;
};

/// The `pippin` command of this build, followed by `arguments`.
std::vector<std::string> pippin_command(std::vector<std::string> arguments);

Outcome run_pippin(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& environment = {});

std::string contents_of(const std::string& path);

/// A path in the checkout, such as `workloads/a.properties` or `../shared/ycsb`.
std::string source_path(std::string_view relative);

/// A path in this build's folder.
std::string build_path(std::string_view relative);

}  // namespace pippin::test
