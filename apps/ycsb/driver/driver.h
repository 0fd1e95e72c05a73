#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <vector>

#include <pippin/function_ref.h>

#include "apps/ycsb/driver/client.h"

namespace pippin::ycsb {

/// Runs this process's part of one stage on every core of the runtime. For use on a fiber.
class Driver {
 public:
  /// Sets up all that is not timed.
  Driver(const Workload& workload, const Records& records, Stage stage, WorkPart process = {});

  /// Runs the clients, once. Meanwhile calls `watch` ten times a second, on this core. The first
  /// failure, of a client or of `watch`, stops every core and is rethrown.
  template <Database D>
  std::unique_ptr<Result> run(D& database, FunctionRef<void()> watch) {
    return run_clients(
        [&database](CoreState& core_state) {
          Client{database, core_state}.run();
        },
        watch);
  }

  /// How many operations there are to do, or 0 if only the time limit ends them.
  std::uint64_t planned() const;

  /// Asks every core how many operations it has done.
  std::uint64_t completed() const;

 private:
  std::unique_ptr<Result> run_clients(FunctionRef<void(CoreState&)> client,
                                      FunctionRef<void()> watch);
  void run_core(FunctionRef<void(CoreState&)> client);
  void stop_on_failure(FunctionRef<void()> work);

  Plan plan_;
  Schedule schedule_;
  std::deque<Budget> budgets_;
  std::vector<std::unique_ptr<CoreState>> core_states_;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

}  // namespace pippin::ycsb
