#pragma once

#include <memory>
#include <vector>

#include <pippin/sched/future.h>

namespace pippin::runtime {

/// A runtime's pool of ordinary threads for blocking calls. The threads start on demand, and may
/// run on every CPU that the thread which created the pool may run on.
class BlockingPool {
 public:
  explicit BlockingPool(unsigned most_threads);
  BlockingPool(const BlockingPool&) = delete;
  BlockingPool& operator=(const BlockingPool&) = delete;

  /// Drops the tasks that have not begun. A thread that is still running a task after a second is
  /// detached.
  ~BlockingPool();

  /// From a fiber of any core. Parks, cancellably, while the queue is full.
  void submit(std::unique_ptr<sched::Task> task);

  /// The number of threads if all are idle, and otherwise 0.
  std::size_t idle_threads() const;

  /// Whether any call is queued or running.
  bool is_busy() const;

 private:
  struct Shared;

  void add_thread_if_needed();

  std::size_t most_threads_;
  std::vector<unsigned> cpus_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace pippin::runtime
