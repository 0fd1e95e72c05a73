#pragma once

#include <string>

#include <pippin/sched/future.h>

#include "sched/scheduler.h"

namespace pippin::fs {

/// An agent for a single client, which runs on the last core of the calling runtime. The
/// constructor and the destructor park.
class EmbeddedAgent {
 public:
  EmbeddedAgent(const std::string& data_dir, std::uint64_t size);
  EmbeddedAgent(const EmbeddedAgent&) = delete;
  EmbeddedAgent& operator=(const EmbeddedAgent&) = delete;
  ~EmbeddedAgent();

  const std::string& url() const { return url_; }

 private:
  EmbeddedAgent();

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::string url_;
  std::atomic<bool> is_ready_ = false;
  std::exception_ptr failure_;
  Promise<void> stop_;
  Future<void> is_to_stop_ = stop_.get_future();
  sched::FiberSet fiber_;
};

}  // namespace pippin::fs
