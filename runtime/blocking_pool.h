#pragma once

#include <memory>
#include <vector>

#include <pippin/sched/future.h>

namespace pippin::runtime {

/// A runtime's ordinary threads. They start as they are needed, and may use every CPU that the
/// pool's maker may.
class BlockingPool {
 public:
  explicit BlockingPool(unsigned most_threads);
  BlockingPool(const BlockingPool&) = delete;
  BlockingPool& operator=(const BlockingPool&) = delete;

  /// Drops the tasks that have not begun. A thread that is still in one after a second is left to
  /// end by itself.
  ~BlockingPool();

  /// From a fiber of any core. Parks, cancellably, while the queue is full.
  void submit(std::unique_ptr<sched::Task> task);

  /// How many threads it has, if none has work; else 0.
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
