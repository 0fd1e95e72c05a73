#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

namespace pippin::test {

/// A real `pippin memnode`, ready for clients.
///
/// It is on `shm`, unless `PIPPIN_TEST_LISTEN` holds another URL, such as `verbs://192.0.2.1:0`.
/// That is how the same tests run on every fabric.
class MemoryNode {
 public:
  explicit MemoryNode(const std::string& memory = "64MiB",
                      const std::vector<std::string>& more_arguments = {});

  const std::string& url() const { return url_; }
  Process& process() { return process_; }

 private:
  Process process_;
  std::string url_;
};

/// A URL on that fabric at which a new node can listen.
std::string unused_url();

/// Whether `MemoryNode` is on `shm`.
bool fabric_is_shm();

/// Tests do less work on other fabrics, since an emulator is slow.
inline int scaled(int count) { return fabric_is_shm() ? count : count / 10; }

}  // namespace pippin::test
