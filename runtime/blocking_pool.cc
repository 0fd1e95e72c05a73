#include "runtime/blocking_pool.h"

#include <pthread.h>

#include <condition_variable>
#include <thread>

#include <pippin/runtime/blocking.h>
#include <pippin/sched/channel.h>

#include "base/fail.h"
#include "runtime/machine.h"
#include "runtime/simulation.h"

namespace pippin::runtime {

/// The state that the threads share. It lives until the last thread ends, even if the pool is gone.
struct BlockingPool::Shared {
  void work() {
    while (std::optional<std::unique_ptr<sched::Task>> task = tasks.receive()) {
      try {
        if (!stopping) (*task)->run();
      } catch (const Cancelled&) {
        // The task's future reports the cancellation.
      }
      task.reset();
      --unfinished;
    }
    const std::scoped_lock lock{mutex};
    ++ended;
    thread_ended.notify_all();
  }

  SharedChannel<std::unique_ptr<sched::Task>> tasks{1024};
  std::atomic<std::size_t> unfinished = 0;
  std::atomic<bool> stopping = false;

  std::mutex mutex;
  std::condition_variable thread_ended;
  std::vector<std::thread> threads;
  std::size_t ended = 0;
};

BlockingPool::BlockingPool(unsigned most_threads)
    : most_threads_{most_threads}, cpus_{allowed_cpus()}, shared_{std::make_shared<Shared>()} {
  constexpr unsigned kLimit = 4096;
  if (most_threads == 0 || most_threads > kLimit) {
    fail(Errc::kInvalidArgument, "blocking_threads cannot be {}; give 1 to {}", most_threads,
         kLimit);
  }
}

BlockingPool::~BlockingPool() {
  shared_->stopping = true;
  shared_->tasks.close();
  std::unique_lock lock{shared_->mutex};
  const bool all_ended = shared_->thread_ended.wait_for(
      lock, std::chrono::seconds{1}, [this] { return shared_->ended == shared_->threads.size(); });
  lock.unlock();
  for (std::thread& thread : shared_->threads) all_ended ? thread.join() : thread.detach();
}

void BlockingPool::submit(std::unique_ptr<sched::Task> task) {
  ++shared_->unfinished;
  try {
    add_thread_if_needed();
    shared_->tasks.send(std::move(task));
  } catch (...) {
    --shared_->unfinished;
    throw;
  }
}

std::size_t BlockingPool::idle_threads() const {
  const std::scoped_lock lock{shared_->mutex};
  return shared_->unfinished == 0 ? shared_->threads.size() : 0;
}

bool BlockingPool::is_busy() const { return shared_->unfinished != 0; }

void BlockingPool::add_thread_if_needed() {
  const std::scoped_lock lock{shared_->mutex};
  std::vector<std::thread>& threads = shared_->threads;
  if (threads.size() >= std::min<std::size_t>(shared_->unfinished, most_threads_)) return;
  try {
    threads.emplace_back([shared = shared_, cpus = cpus_] {
      ::pthread_setname_np(::pthread_self(), "pippin-pool");
      run_on_cpus(cpus);
      shared->work();
    });
  } catch (const std::system_error& error) {
    if (!threads.empty()) return;
    fail(Errc::kUnavailable, "cannot start a thread for a blocking call: {}; raise ulimit -u",
         error.code().message());
  }
}

void send_to_pool(std::unique_ptr<sched::Task> task) {
  Core& core = Core::here();
  core.scheduler().check_may_park();
  // A simulation has only one thread, so the task runs in place, and takes no virtual time.
  if (Simulation::of_thread() != nullptr) return task->run();
  core.runtime().blocking_pool().submit(std::move(task));
}

void run_in_pool(FunctionRef<void()> fn) {
  // `fn` uses the caller's variables, so a cancelled caller may leave only if `fn` never starts.
  // Whoever sets this flag first wins: the thread calls `fn`, or the fiber leaves.
  const auto decided = std::make_shared<std::atomic<bool>>();
  Future<> done = start_blocking([decided, fn] {
    if (!decided->exchange(true)) fn();
  });
  try {
    done.wait();
  } catch (const Cancelled&) {
    if (!decided->exchange(true)) throw;
  }
  const Shield shield;
  done.get();
}

}  // namespace pippin::runtime
