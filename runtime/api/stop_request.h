#pragma once

#include <csignal>

namespace pippin::apps {

/// Catches SIGINT and SIGTERM for the rest of the process's life. It is for a command that has no
/// runtime to catch them, or only a simulated one. It starts no thread, so its owner may fork.
class StopRequest {
 public:
  StopRequest() {
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { has_come_ = 1; });
  }

  explicit operator bool() const { return has_come_ != 0; }

 private:
  static inline volatile std::sig_atomic_t has_come_ = 0;
};

}  // namespace pippin::apps
