#include "testing/sim/campaign.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <list>
#include <memory>
#include <thread>

#include "base/fail.h"
#include "runtime/api/stop_request.h"
#include "testing/sim/trial.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kLongestTrial{120};
constexpr unsigned kMostJobs = 1024;

/// The state that the parent and its worker processes share.
struct Board {
  struct Worker {
    std::atomic<std::uint64_t> seed = 0;
    Tally tally;
  };

  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> done = 0;
  std::atomic<bool> stop = false;
  std::array<Worker, kMostJobs> workers;
};

auto make_board() {
  void* const memory =
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    fail(Errc::kUnavailable, "cannot map memory: {}", describe_errno(errno));
  const auto unmap = [](Board* board) { ::munmap(board, sizeof(Board)); };
  return std::unique_ptr<Board, decltype(unmap)>{::new (memory) Board, unmap};
}

/// Seeds are taken in order and each is finished, so the lowest that fails is always found.
[[noreturn]] void work(Board& board, Board::Worker& own, Seeds seeds,
                       const Constraints& constraints) noexcept {
  while (!board.stop) {
    const std::uint64_t offset = board.taken++;
    if (offset > seeds.last - seeds.first) break;
    own.seed = seeds.first + offset;
    const Report report = run_trial(own.seed, constraints);
    own.tally += report.tally;
    if (!report.failure.empty()) ::_exit(EXIT_FAILURE);
    ++board.done;
  }
  ::_exit(EXIT_SUCCESS);
}

/// A worker as its parent sees it.
class Child {
 public:
  Child(Board& board, Board::Worker& worker, Seeds seeds, const Constraints& constraints)
      : worker_{worker} {
    const pid_t parent = ::getpid();
    pid_ = ::fork();
    if (pid_ < 0)
      fail(Errc::kUnavailable, "cannot start a job: {}; lower --jobs", describe_errno(errno));
    if (pid_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(EXIT_SUCCESS);
    work(board, worker, seeds, constraints);
  }

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

  /// Returns whether the worker process has exited, and if so adds its results to `outcome`.
  bool reap(Outcome& outcome) {
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG) == 0) {
      // Count polls rather than elapsed time. Otherwise suspending the command would make the
      // worker look stuck.
      looks_ = std::exchange(seed_, worker_.seed) == worker_.seed ? looks_ + 1 : 0;
      if (is_stuck()) ::kill(pid_, SIGKILL);
      return false;
    }
    pid_ = 0;
    outcome.tally += worker_.tally;
    if (status == 0 || (outcome.failed_seed && *outcome.failed_seed < worker_.seed)) return true;
    outcome.failed_seed = worker_.seed;
    outcome.death.clear();
    if (is_stuck()) {
      outcome.death = fmt::format("it did not end in {} s", kLongestTrial.count());
    } else if (WIFSIGNALED(status)) {
      outcome.death = fmt::format("its process died of SIG{}", ::sigabbrev_np(WTERMSIG(status)));
    }
    return true;
  }

  static constexpr std::chrono::milliseconds kBetweenLooks{10};

 private:
  bool is_stuck() const { return looks_ * kBetweenLooks > kLongestTrial; }

  Board::Worker& worker_;
  pid_t pid_ = 0;
  std::uint64_t seed_ = 0;
  std::int64_t looks_ = 0;
};

}  // namespace

Outcome run_campaign(Seeds seeds, const Constraints& constraints, unsigned jobs,
                     FunctionRef<void(std::uint64_t)> watch) {
  const apps::StopRequest stop_request;
  std::cerr << fmt::format("running the seeds from {} to {}\n", seeds.first, seeds.last);
  const auto board = make_board();
  std::list<Child> children;
  for (unsigned job = 0; job < jobs; ++job)
    children.emplace_back(*board, board->workers.at(job), seeds, constraints);

  Outcome outcome;
  for (unsigned round = 1; !children.empty(); ++round) {
    std::this_thread::sleep_for(Child::kBetweenLooks);
    if (stop_request) fail(Errc::kInterrupted, "stopped; {} seeds had passed", board->done.load());
    children.remove_if([&](Child& child) { return child.reap(outcome); });
    if (outcome.failed_seed) board->stop = true;
    if (round % 20 == 0) watch(board->done);
  }
  return outcome;
}

}  // namespace pippin::sim
