#include "kv/heap/collection_scheduler.h"

#include <pippin/sched/fiber.h>

#include "kv/heap/heap.h"
#include "rdma/batch.h"

namespace pippin::kv {

std::uint64_t CollectionScheduler::slack_limit() const {
  return std::max(heap_size_ / 4, std::min(connection_.membership().region_size / 4, 64 * kMiB));
}

bool CollectionScheduler::is_slack_large(std::uint64_t uncounted) const {
  return std::cmp_greater_equal(
      heap_.reclaimer().global_state().slack + static_cast<std::int64_t>(uncounted), slack_limit());
}

void CollectionScheduler::on_growth(std::uint64_t heap_size, SizeClass wanted) {
  heap_size_ = heap_size;
  most_used_ = heap_size;

  // Nobody counts the slack during a collection, and a collection never ends if its client has
  // died.
  if (is_slack_large() || heap_.is_being_collected()) start_collection(wanted);
}

void CollectionScheduler::report_slack(std::uint64_t bytes) {
  if (bytes == reported_slack_ || heap_.is_being_collected()) return;
  rdma::fetch_and_add(connection_, heap_.root().slack(),
                      bytes - std::exchange(reported_slack_, bytes));
}

void CollectionScheduler::check_idle_slack() {
  const Time now = scheduler_.now();
  if (next_check_ != sched::kNever && now < next_check_) return;
  const bool is_due = now >= next_check_ ? collect_if_idle() : is_slack_large(dropped_bytes_);
  const bool may_be_emptying = reclaimed_bytes_ != 0 && most_used_ >= slack_limit();
  next_check_ = is_due || may_be_emptying ? now + std::chrono::seconds{1} : sched::kNever;
  reclaimed_bytes_ = 0;
}

// A collection in the course of a mass erase lists most of the free memory, but cannot release it
// while keys are left in every block. The slack that comes later may be small. So a heap that has
// lost most of its data is collected too.
bool CollectionScheduler::collect_if_idle() {
  heap_size_ = heap_.blocks().ask_for_heap().size;
  const std::uint64_t used = heap_.ask_for_used_bytes();
  const bool is_exact = !heap_.is_being_collected();  // A collection closes blocks meanwhile.
  if (is_exact) most_used_ = std::max(most_used_, used);
  const bool has_emptied = is_exact && used < most_used_ / 4 && most_used_ - used >= slack_limit();
  const bool is_due = has_emptied || is_slack_large(dropped_bytes_);
  if (is_due && reclaimed_bytes_ < slack_limit() / 4 && start_collection(SizeClass{1}) && is_exact)
    most_used_ = used;
  return is_due || (!is_exact && !fiber_.has_ended());
}

bool CollectionScheduler::start_collection(SizeClass wanted) {
  const Reclaimer& reclaimer = heap_.reclaimer();
  if (!fiber_.has_ended() || reclaimer.is_stopping() ||
      heap_.root().clock().now_ms() < reclaimer.global_state().next_collection)
    return false;
  if (!heap_.is_being_collected()) dropped_bytes_ = 0;
  scheduler_.spawn(fiber_, {sched::Role::kService}, [this, wanted] {
    set_fiber_name("heap collector");
    try {
      heap_.handler().collect(wanted, /*is_urgent=*/false, Reserve::kKeep);
    } catch (const Error&) {
      // A writer that needs the memory will meet the same error, and report it.
    }
  });
  return true;
}

}  // namespace pippin::kv
