// Switches between two contexts of Boost.Context for a second, with no scheduler and nothing
// carried along, and reports as `pippin bench sched` does.

#include <vector>

#include <boost/context/detail/fcontext.hpp>
#include <fmt/format.h>

#include "apps/bench/measurement.h"
#include "runtime/machine.h"

namespace context = boost::context::detail;

int main() {
  pippin::runtime::pin_to_cpu(pippin::runtime::allowed_cpus().front());
  std::vector<char> stack(65'536);
  context::fcontext_t other = context::make_fcontext(
      stack.data() + stack.size(), stack.size(), [](context::transfer_t from) {
        for (;;) from = context::jump_fcontext(from.fctx, nullptr);
      });
  const pippin::bench::Measurement round_trips = pippin::bench::repeat_for(
      std::chrono::seconds{1}, 4096, [&] { other = context::jump_fcontext(other, nullptr).fctx; });
  fmt::print("{{\"ops_per_second\": {:.0f}, \"p99_us\": {}}}\n", 2 * round_trips.rate(),
             round_trips.microseconds_at(99));
}
