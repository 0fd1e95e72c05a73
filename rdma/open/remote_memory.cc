#include <pippin/rdma/memory.h>
#include <pippin/size.h>

#include "rdma/batch.h"
#include "rdma/open/fabrics.h"
#include "rdma/open/reconnector.h"
#include "runtime/per_core.h"

namespace pippin::rdma {
namespace {

/// Connects again only to the same memory. In any other, the caller's addresses would point at
/// somebody else's data.
class SameMemory final : public Reconnector {
 public:
  using Reconnector::Reconnector;

 private:
  std::unique_ptr<runtime::Service> start_client(Connection& connection) override {
    const std::uint64_t met = connection.membership().memory_id;
    if (memory_id_.value_or(met) != met) {
      fail(Errc::kConnectionLost,
           "the memory node at {} has restarted without its memory, so no address is valid any "
           "more; open the RemoteMemory and its areas again",
           url_.to_string());
    }
    memory_id_ = met;
    return nullptr;
  }

  std::optional<std::uint64_t> memory_id_;
};

}  // namespace

RemoteMemory RemoteMemory::open(std::string_view url, const MemoryOptions& options) {
  sched::Scheduler::here().check_may_park();
  const Url parsed = parse_fabric_url(url);
  const std::shared_ptr fabric = open_fabric(parsed, options.fabric, options.memory);
  const auto start = [&](runtime::ServiceSet& services) -> Reconnector& {
    auto& node = services.start<SameMemory>(runtime::Core::here(), options.fabric, parsed, fabric);
    node.reach();
    return node;
  };
  return RemoteMemory{std::make_shared<runtime::PerCore<Reconnector>>("a RemoteMemory", start)};
}

Extent RemoteMemory::area(std::string_view name, std::uint64_t size) const {
  const std::string whole = fmt::format("user/{}", name);
  if (name.empty() || Name{whole}.view() != whole || size == 0) {
    fail(Errc::kInvalidArgument, "the area {} needs a name of 1 to 59 bytes, and a size above 0",
         quote(name));
  }
  const Verbs keeps_connection{*this};
  Connection& connection = keeps_connection.connection_;
  connection.scheduler().check_may_park();
  const NodeReply reply =
      connection.ask({.kind = NodeRequest::Kind::kOpenArea, .size = size, .name = Name{whole}});
  if (reply.found == 0) {
    fail(Errc::kFull,
         "the memory node of {} has no room for the {} of {}, or has its 1,024 areas; give it more "
         "memory",
         format_size(connection.membership().region_size), format_size(size), quote(name));
  }
  if (reply.extent.size != size) {
    fail(Errc::kInvalidArgument, "the area {} has {} bytes, not {}; use that size, or another name",
         quote(name), reply.extent.size, size);
  }
  return reply.extent;
}

void RemoteMemory::read(RemoteAddress from, std::span<std::byte> into) const {
  Verbs verbs{*this};
  verbs.read(from, into);
  verbs.wait();
}

std::uint64_t RemoteMemory::read_word(RemoteAddress word) const {
  std::uint64_t value = 0;
  read(word, mutable_bytes_of(value));
  return value;
}

std::uint64_t RemoteMemory::compare_and_swap(RemoteAddress word, std::uint64_t expected,
                                             std::uint64_t desired) const {
  std::uint64_t found = 0;
  Verbs verbs{*this};
  verbs.compare_and_swap(word, expected, desired, found);
  verbs.wait();
  return found;
}

std::uint64_t RemoteMemory::fetch_and_add(RemoteAddress word, std::uint64_t addend) const {
  std::uint64_t found = 0;
  Verbs verbs{*this};
  verbs.fetch_and_add(word, addend, found);
  verbs.wait();
  return found;
}

void RemoteMemory::write(RemoteAddress to, std::span<const std::byte> from) const {
  std::uint64_t proof = 0;
  Verbs verbs{*this};
  verbs.write(to, from);
  verbs.read({}, mutable_bytes_of(proof));
  verbs.wait();
}

Verbs::Verbs(const RemoteMemory& memory)
    : in_use_{memory.connections_->here().reach()},
      connection_{in_use_.connection},
      owner_{&connection_.scheduler().current()} {
  ++in_use_.users;
}

Verbs::~Verbs() {
  { const Batch abandoned{connection_, {pending_, false}}; }
  unstage(false);
  --in_use_.users;
}

/// Runs `queue` on a temporary `Batch` that borrows this object's state.
template <class Queue>
void Verbs::add(Queue queue) {
  sched::Scheduler& scheduler = sched::Scheduler::here();
  if (&scheduler.current() != owner_) {
    fail(Errc::kMisuse, "Verbs were used by another fiber than the one that made them");
  }
  if (!pending_) {
    scheduler.check_may_park();
    scheduler.yield_if_due();
  }
  Batch batch{connection_, {std::exchange(pending_, false), fence_next_}};
  queue(batch);
  const Batch::State state = batch.release();
  pending_ = state.pending;
  fence_next_ = state.fence_next;
}

void Verbs::read(RemoteAddress from, std::span<std::byte> into) {
  if (into.empty()) return;
  add([&](Batch& batch) {
    connection_.check_transfer(from, into.size());
    batch.read(from, into.size() > kSmallTransfer ? stage(into.size(), into.data()) : into);
  });
}

void Verbs::write(RemoteAddress to, std::span<const std::byte> from) {
  if (from.empty()) return;
  add([&](Batch& batch) {
    connection_.check_transfer(to, from.size());
    if (from.size() <= kSmallTransfer) return batch.write(to, from);
    const MutableBytes copy = stage(from.size(), nullptr);
    std::memcpy(copy.data(), from.data(), from.size());
    batch.write(to, copy);
  });
}

void Verbs::compare_and_swap(RemoteAddress word, std::uint64_t expected, std::uint64_t desired,
                             std::uint64_t& found) {
  add([&](Batch& batch) { batch.compare_and_swap(word, expected, desired, found); });
}

void Verbs::fetch_and_add(RemoteAddress word, std::uint64_t addend, std::uint64_t& found) {
  add([&](Batch& batch) { batch.fetch_and_add(word, addend, found); });
}

void Verbs::wait() {
  // Even with nothing pending, an earlier call may have failed and left read buffers unfilled.
  // Returning normally would pass them off as results.
  if (!pending_ && connection_.has_failed()) connection_.throw_failure();
  add([](Batch& batch) { batch.wait(); });
  unstage(true);
}

std::span<std::byte> Verbs::stage(std::size_t size, std::byte* destination) {
  staged_.reserve(std::bit_ceil(staged_.size() + 1));
  const MutableBytes buffer{connection_.buffers().take(BufferPool::capacity_for(size)), size};
  staged_.push_back({buffer, destination});
  return buffer;
}

void Verbs::unstage(bool deliver) noexcept {
  for (const auto& [buffer, destination] : staged_) {
    if (deliver && destination != nullptr) std::memcpy(destination, buffer.data(), buffer.size());
    connection_.buffers().give_back(buffer.data(), BufferPool::capacity_for(buffer.size()));
  }
  staged_.clear();
}

}  // namespace pippin::rdma
