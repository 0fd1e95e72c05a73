#include "tests/support/memory_node.h"

#include <cstdlib>

#include "base/random.h"

namespace pippin::test {
namespace {

const char* chosen_url() {
  return std::getenv("PIPPIN_TEST_LISTEN");  // NOLINT(concurrency-mt-unsafe)
}

std::vector<std::string> command_for(const std::string& memory, std::vector<std::string> more) {
  const std::string url =
      fabric_is_shm() ? "shm://test-" + std::to_string(entropy()) : chosen_url();
  more.insert(more.begin(), {"memnode", "--listen", url, "--memory", memory});
  return pippin_command(more);
}

}  // namespace

MemoryNode::MemoryNode(const std::string& memory, const std::vector<std::string>& more_arguments)
    : process_{command_for(memory, more_arguments)} {
  const std::string rest = process_.await_line("serving ");
  url_ = rest.substr(rest.rfind(' ') + 1);
}

bool fabric_is_shm() { return chosen_url() == nullptr; }

}  // namespace pippin::test
