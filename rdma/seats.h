#pragma once

#include <memory>
#include <vector>

#include "base/fail.h"
#include "rdma/connection.h"
#include "runtime/runtime.h"

namespace pippin::rdma {

/// A connection to one memory node on every core of a runtime, each with the service that stands on
/// it. If it is destroyed outside the runtime, they stop with the runtime.
class Seats {
 public:
  struct Seat {
    Connection* connection = nullptr;
    runtime::Service* service = nullptr;
  };

  /// Starts a core's service, if there is one. Called on that core.
  using Start = FunctionRef<runtime::Service*(Connection&)>;

  /// The same for a service that sees to its own connections. What it has put in the seat is
  /// stopped, even if it then throws.
  using Fill = FunctionRef<void(Seat&)>;

  /// `what` names the whole in a message, such as "a store". Each parks.
  Seats(const char* what, Fill fill);
  Seats(const char* what, const std::shared_ptr<Fabric>& fabric, const Options& options,
        Start start);
  Seats(const Seats&) = delete;
  Seats& operator=(const Seats&) = delete;

  /// Parks.
  ~Seats();

  /// The calling core's.
  const Seat& seat() const {
    const runtime::Core* const core = runtime::Runtime::calling_core(runtime_id_);
    if (core == nullptr) [[unlikely]] {
      fail(Errc::kMisuse,
           "{} can be used only on a fiber of the runtime that opened it; the child of a fork must "
           "open its own",
           what_);
    }
    return seats_[core->index()];
  }

 private:
  Seats(const char* what, runtime::Runtime& runtime)
      : what_{what}, runtime_id_{runtime.id()}, seats_(runtime.core_count()) {}

  const char* what_;
  std::uint64_t runtime_id_;
  std::vector<Seat> seats_;
};

}  // namespace pippin::rdma
