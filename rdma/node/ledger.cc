#include "rdma/node/ledger.h"

#include <algorithm>
#include <utility>

#include <pippin/size.h>

#include "base/fail.h"
#include "runtime/machine.h"

namespace pippin::rdma {
namespace {

constexpr std::uint64_t kSmallestRegion = kMiB;
constexpr std::uint64_t kLargestRegion = std::uint64_t{1} << 46;  // What an index slot can address.
constexpr std::uint64_t kAlignment = kCacheLine;

/// Any number of `SavedArea` follow.
struct SavedLedger {
  std::uint64_t region_size;
  std::uint64_t heap_end;
  std::uint64_t areas_start;
  std::uint64_t instance;
  Leases::Saved leases;
  std::array<std::uint16_t, kMaxClients> generations;
};

struct SavedArea {
  Name name;
  Extent extent;
};

}  // namespace

void check_region_size(std::uint64_t size) {
  if (size < kSmallestRegion || size > kLargestRegion) {
    fail(Errc::kInvalidArgument,
         "a memory node cannot have {}; set --memory (Options::memory) from {} to {}",
         format_size(size), format_size(kSmallestRegion), format_size(kLargestRegion));
  }
  if (const runtime::MemoryLimit limit = runtime::memory_limit(); size > limit.bytes) {
    fail(Errc::kInvalidArgument,
         "a memory node of {} does not fit: {} is {}; lower --memory (Options::memory), or store "
         "less",
         format_size(size), limit.origin, format_size(limit.bytes));
  }
}

std::uint64_t default_region_size() {
  return std::clamp<std::uint64_t>(round_down(runtime::memory_limit().bytes / 2, kMiB),
                                   kSmallestRegion, 4 * kGiB);
}

Ledger::Ledger(std::uint64_t instance, std::uint64_t region_size, std::uint32_t max_clients)
    : instance_{instance},
      region_size_{round_down(region_size, kAlignment)},
      areas_start_{region_size_},
      max_clients_{max_clients} {}

Membership Ledger::join(const Name& process) {
  auto place = std::ranges::find(clients_, false, &Client::present);
  if (place - clients_.begin() >= max_clients_) {
    fail(Errc::kUnavailable,
         "the memory node has its limit of {} clients, one per core and open store; use fewer",
         max_clients_);
  }
  if (place == clients_.end()) place = clients_.emplace(place);
  const auto generation = static_cast<std::uint16_t>(place->generation % UINT16_MAX + 1);
  *place = {.generation = generation, .present = true, .process = process};
  return {.node_instance = instance_,
          .region_size = region_size_,
          .max_clients = max_clients_,
          .client = {static_cast<std::uint16_t>(place - clients_.begin()), generation}};
}

void Ledger::leave(ClientId client) {
  clients_.at(client.index).present = false;
  leases_.outlive(client);
}

NodeReply Ledger::answer(ClientId asker, const NodeRequest& request) {
  switch (request.kind) {
    case NodeRequest::Kind::kAllocate: return allocate(request.size, request.least);
    case NodeRequest::Kind::kOpenArea: return open_area(request.name.view(), request.size);
    case NodeRequest::Kind::kFindClient: return find(request.client);
    case NodeRequest::Kind::kPublishContact:
      clients_.at(asker.index).contact = request.contact;
      return find(asker);
    case NodeRequest::Kind::kLease:
      return {.found = static_cast<std::uint64_t>(
                  leases_.renew(asker, request.epoch,
                                Duration{static_cast<Duration::rep>(request.size)}, Clock::now()))};
  }
  fail(Errc::kIncompatible, "the memory node knows no request of kind {}; upgrade it",
       static_cast<std::uint32_t>(request.kind));
}

std::string Ledger::saved() const {
  SavedLedger head{region_size_, heap_end_, areas_start_, instance_, leases_.saved(), {}};
  std::ranges::transform(clients_, head.generations.begin(), &Client::generation);
  std::string bytes{as_text(bytes_of(head))};
  for (const auto& [name, extent] : areas_)
    bytes += as_text(bytes_of(SavedArea{Name{name}, extent}));
  return bytes;
}

bool Ledger::restore(std::string_view bytes) {
  if (bytes.size() < sizeof(SavedLedger) ||
      (bytes.size() - sizeof(SavedLedger)) % sizeof(SavedArea) != 0)
    return false;
  const Bytes all = std::as_bytes(std::span{bytes});
  const auto head = load<SavedLedger>(all.data());
  if (head.region_size != region_size_) {
    fail(Errc::kInvalidArgument,
         "the node was saved with --memory {}; give that, or move its keys with pippin kv dump",
         format_size(head.region_size));
  }
  leases_.restore(head.leases, Clock::now());
  if (is_member()) instance_ = head.instance;
  heap_end_ = head.heap_end;
  areas_start_ = head.areas_start;
  clients_.resize(head.generations.size());
  for (std::size_t i = 0; i < clients_.size(); ++i) clients_[i].generation = head.generations.at(i);
  for (std::size_t at = sizeof head; at != all.size(); at += sizeof(SavedArea)) {
    const auto area = load<SavedArea>(&all[at]);
    areas_.emplace(area.name.view(), area.extent);
  }
  return kReservedBytes <= heap_end_ && heap_end_ <= areas_start_ && areas_start_ <= region_size_;
}

std::size_t Ledger::client_count() const {
  return static_cast<std::size_t>(std::ranges::count(clients_, true, &Client::present));
}

NodeReply Ledger::allocate(std::uint64_t size, std::uint64_t least) {
  const std::uint64_t left = areas_start_ - heap_end_;
  const std::uint64_t granted = round_up(std::min(size, left), kAlignment);
  if (granted == 0 || granted < least) return {.extent = {{heap_end_}, left}};
  return {.found = 1, .extent = {{std::exchange(heap_end_, heap_end_ + granted)}, granted}};
}

NodeReply Ledger::open_area(std::string_view name, std::uint64_t size) {
  if (const auto area = areas_.find(name); area != areas_.end()) {
    return {.found = 1, .extent = area->second};
  }
  if (areas_.size() == kMaxAreas || size == 0 || size > areas_start_ - heap_end_) return {};
  areas_start_ -= round_up(size, kAlignment);
  return {.found = 1, .extent = areas_.emplace(name, Extent{{areas_start_}, size}).first->second};
}

NodeReply Ledger::find(ClientId id) const {
  if (id.index >= clients_.size()) return {};
  const Client& client = clients_[id.index];
  if (!client.present || client.generation != id.generation) return {};
  return {.found = 1, .process = client.process, .contact = client.contact};
}

}  // namespace pippin::rdma
