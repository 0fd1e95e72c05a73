#include "rdma/seats.h"

namespace pippin::rdma {

// It delegates so that a failure runs the destructor, which stops what has started.
Seats::Seats(const char* what, Fill fill) : Seats{what, runtime::Core::here().runtime()} {
  on_each_core([&] { fill(seats_[this_core()]); });
}

Seats::Seats(const char* what, const std::shared_ptr<Fabric>& fabric, const Options& options,
             Start start)
    : Seats{what, [&](Seat& own) {
              runtime::Core& core = runtime::Core::here();
              own.connection = &core.start<Connection>(core, fabric, options);
              own.service = start(*own.connection);
            }} {}

Seats::~Seats() {
  runtime::Core* const caller = runtime::Runtime::calling_core(runtime_id_);
  if (caller == nullptr || caller->runtime().is_stopping_services()) return;
  caller->runtime().call_all({sched::Role::kService}, [this] {
    runtime::Core& core = runtime::Core::here();
    const Seat& own = seats_[core.index()];
    if (own.service != nullptr) core.stop(*own.service);
    if (own.connection != nullptr) core.stop(*own.connection);
  });
}

}  // namespace pippin::rdma
