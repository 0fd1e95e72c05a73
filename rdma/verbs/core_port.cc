#include "rdma/verbs/core_port.h"

#include <algorithm>
#include <mutex>

#include <pippin/runtime/blocking.h>

#include "runtime/machine.h"

namespace pippin::rdma::verbs {

std::shared_ptr<CorePort> CorePort::of(runtime::Core& core, const rdma_cm_id& id) {
  using Key = std::tuple<const runtime::Core*, const ibv_context*, unsigned>;
  thread_local std::map<Key, std::weak_ptr<CorePort>> all;
  std::weak_ptr<CorePort>& known = all[{&core, id.verbs, id.port_num}];
  std::shared_ptr<CorePort> port = known.lock();
  if (!port || port->is_broken_) known = port = std::make_shared<CorePort>(core);

  const std::scoped_lock turn{port->creating_};
  if (!port->domain_)
    run_blocking([&] { port->domain_.emplace(id, Domain::Protection::kOfProcess); });
  return port;
}

Owned<ibv_mr> CorePort::register_buffer(MutableBytes memory) const {
  // The thread of the pool that first touches the memory may be on any NUMA node.
  runtime::prefer_numa_node(memory, runtime::numa_node_here());
  return run_blocking([&] { return domain().register_buffer(memory); });
}

// Not every provider can resize a completion queue. So when the queues are taken, another is added
// that is twice as large as the last.
CorePort::Queue& CorePort::reserve(std::size_t completions) {
  constexpr std::size_t kFirstCapacity = 4096;
  const std::scoped_lock turn{creating_};
  auto queue =
      std::ranges::find_if(queues_, [&](const Queue& each) { return each.room >= completions; });
  if (queue == queues_.end()) {
    const std::size_t doubled = kFirstCapacity << std::min<std::size_t>(queues_.size(), 8);
    // The new queue is not polled until it is whole.
    std::list<Queue> made;
    made.emplace_back(core_, domain().device(),
                      std::max(completions, std::min(doubled, domain().most_completions())));
    queue = made.begin();
    queues_.splice(queues_.end(), made);
  }
  queue->room -= completions;
  return *queue;
}

CorePort::Pair::Pair(CorePort& port, Receiver& receiver, const PairShape& shape)
    : port_{port}, completions_{shape.completions()}, queue_{port.reserve(completions_)} {
  try {
    run_blocking(
        [&] { pair_ = port.domain().make_queue_pair(queue_.completions.handle(), shape); });
    port.receivers_[handle().qp_num] = &receiver;
  } catch (...) {
    queue_.room += completions_;
    throw;
  }
}

// Some providers keep a destroyed pair's completions. They are dropped at once, or a later pair
// with the same number would take them for its own.
CorePort::Pair::~Pair() {
  port_.receivers_.erase(handle().qp_num);
  pair_.handle.reset();
  port_.poll();
  queue_.room += completions_;
}

bool CorePort::poll() noexcept {
  bool worked = false;
  try {
    for (Queue& queue : queues_) {
      for (std::size_t count = CompletionQueue::kBurst; count != 0; worked |= count != 0) {
        const std::span<const ibv_wc> burst = queue.completions.poll();
        for (const ibv_wc& completion : burst) {
          const auto receiver = receivers_.find(completion.qp_num);
          if (receiver != receivers_.end()) receiver->second->complete(completion);
        }
        count = burst.size();
      }
    }
  } catch (const Error&) {
    is_broken_ = true;
    ibv_wc fatal{};
    fatal.status = IBV_WC_FATAL_ERR;
    for (const auto& [number, receiver] : receivers_) receiver->complete(fatal);
  }
  return worked || is_broken_;
}

bool CorePort::prepare_to_sleep() noexcept {
  return std::ranges::all_of(queues_,
                             [](Queue& queue) { return queue.completions.prepare_to_sleep(); });
}

}  // namespace pippin::rdma::verbs
