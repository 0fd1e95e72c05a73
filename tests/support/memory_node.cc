#include "tests/support/memory_node.h"

#include <cstdlib>

#include "base/random.h"

namespace pippin::test {
namespace {

const char* chosen_url() {
  return std::getenv("PIPPIN_TEST_LISTEN");  // NOLINT(concurrency-mt-unsafe)
}

std::vector<std::string> command_for(const std::string& memory, std::vector<std::string> more) {
  more.insert(more.begin(), {"memnode", "--listen", unused_url(), "--memory", memory});
  return pippin_command(more);
}

}  // namespace

MemoryNode::MemoryNode(const std::string& memory, const std::vector<std::string>& more_arguments)
    : process_{command_for(memory, more_arguments)} {
  const std::string rest = process_.await_line("serving ");
  url_ = rest.substr(rest.rfind(' ') + 1);
}

std::string unused_url() {
  return fabric_is_shm() ? "shm://test-" + std::to_string(entropy()) : chosen_url();
}

bool fabric_is_shm() { return chosen_url() == nullptr; }

}  // namespace pippin::test
