#include "fs/agent/embedded.h"

#include <pippin/runtime/runtime.h>

#include "fs/agent/agent.h"
#include "runtime/log.h"

namespace pippin::fs {

EmbeddedAgent::EmbeddedAgent() : url_{fmt::format("shm://agent-{:016x}", random_word())} {}

// Delegates to another constructor so that the destructor runs if this body throws.
EmbeddedAgent::EmbeddedAgent(const std::string& data_dir, std::uint64_t size) : EmbeddedAgent{} {
  // No other client can want a lease, so a silent client need not be noticed soon.
  const AgentOptions options{
      .listen = {url_}, .size = size, .lease = std::chrono::hours{1}, .is_embedded = true};
  scheduler_.spawn(fiber_, {sched::Role::kService}, [this, data_dir, options] {
    set_fiber_name("file system agent");
    try {
      on_core(core_count() - 1, [&] {
        // A service fiber's call to another core cannot be cancelled, so the destructor stops the
        // agent through `is_to_stop_` instead.
        auto agent = spawn([&] {
          run_agent(*Disk::open(data_dir), options,
                    [this](std::span<const std::string>) { is_ready_ = true; });
        });
        wait_any(agent, is_to_stop_);
        agent.cancel();
        agent.join();
      });
    } catch (const Error& error) {
      failure_ = std::current_exception();
      if (is_ready_) runtime::log("the file system's agent has failed: {}", error.what());
    }
  });
  while (!is_ready_ && !failure_) sleep_for(std::chrono::milliseconds{1});
  if (failure_) std::rethrow_exception(failure_);
}

EmbeddedAgent::~EmbeddedAgent() {
  stop_.set_value();
  scheduler_.wait_for(fiber_);
}

}  // namespace pippin::fs
