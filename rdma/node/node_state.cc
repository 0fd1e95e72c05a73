#include "rdma/node/node_state.h"

#include <algorithm>
#include <set>
#include <utility>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/mapping.h"
#include "runtime/machine.h"

namespace pippin::rdma {
namespace {

constexpr std::uint64_t kSmallestRegion = kMiB;
constexpr std::uint64_t kLargestRegion = std::uint64_t{1} << 44;  // What an index slot can address.
constexpr std::uint64_t kAlignment = kCacheLine;

/// Any number of `SavedArea` follow.
struct SavedNodeState {
  std::uint64_t region_size;
  std::uint64_t heap_end;
  std::uint64_t areas_start;
  std::uint64_t instance;  ///< Of a node that is not a member, `Membership::memory_id`.
  Leases::Saved leases;
  std::array<std::uint16_t, kMaxClients> incarnations;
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

Extent huge_pages_in(Extent extent) {
  const std::uint64_t start = round_up(extent.start.offset, kHugePage);
  return {{start},
          std::max(start, round_down(extent.start.offset + extent.size, kHugePage)) - start};
}

NodeState::NodeState(Host& host, std::uint64_t instance, std::uint64_t region_size,
                     std::uint32_t max_clients)
    : host_{host},
      first_token_{static_cast<std::uint64_t>(host.time_of_day().count())},
      instance_{instance},
      memory_id_{instance},
      region_size_{round_down(region_size, kAlignment)},
      areas_start_{region_size_},
      max_clients_{max_clients} {
  leases_.expel = [&host](ClientId client) { host.expel(client); };
}

// A lock changes less often than once a nanosecond, so fencing tokens stay behind the clock, and
// the clock is a safe first token. If the clock has been set back, skip ahead by the most changes
// that one lock can have, so that tokens never repeat.
void NodeState::follow_run(std::uint64_t earlier, bool has_crashed) {
  if (first_token_ <= earlier) first_token_ = earlier + (std::uint64_t{1} << 48);
  if (has_crashed) crash_ = Clock::now();
}

Membership NodeState::join(const Process& process) {
  auto place = std::ranges::find(clients_, false, &Client::present);
  if (place - clients_.begin() >= max_clients_) {
    fail(Errc::kUnavailable,
         "the memory node has its limit of {} clients, one per core and open store; use fewer",
         max_clients_);
  }
  if (place == clients_.end()) place = clients_.emplace(place);
  const auto incarnation = static_cast<std::uint16_t>(place->incarnation % UINT16_MAX + 1);
  *place = {.incarnation = incarnation, .present = true, .process = process};
  return {.node_instance = instance_,
          .region_size = region_size_,
          .max_clients = max_clients_,
          .client = {static_cast<std::uint16_t>(place - clients_.begin()), incarnation},
          .first_token = first_token_,
          .since_crash = crash_ ? Clock::now() - *crash_ : Duration::max(),
          .memory_id = memory_id_};
}

void NodeState::leave(ClientId client) {
  clients_.at(client.index).present = false;
  leases_.outlive(client);
}

NodeReply NodeState::answer(ClientId asker, const NodeRequest& request) {
  NodeReply reply = dispatch(asker, request);
  reply.time = host_.time_of_day();
  return reply;
}

NodeReply NodeState::dispatch(ClientId asker, const NodeRequest& request) {
  switch (request.kind) {
    case NodeRequest::Kind::kDetach: break;  // The fabric has dealt with it.
    case NodeRequest::Kind::kAllocate: return allocate(request);
    case NodeRequest::Kind::kOpenArea: return open_area(request);
    case NodeRequest::Kind::kFindClient: return find(request.client);
    case NodeRequest::Kind::kPublishContact:
      clients_.at(asker.index).contact = request.contact;
      return find(asker);
    case NodeRequest::Kind::kLease:
      return {.found = static_cast<std::uint64_t>(
                  leases_.renew(asker, request.map_version,
                                Duration{static_cast<Duration::rep>(request.size)}, Clock::now()))};
    case NodeRequest::Kind::kTime: return {};
    case NodeRequest::Kind::kExpel:
      if (find(request.client).found != 0) host_.expel(request.client);
      return {};
    case NodeRequest::Kind::kRelease:
      if (const Extent unused{{request.offset}, request.size}; is_in_heap(unused))
        host_.release(unused);
      return {};
    case NodeRequest::Kind::kNextArea: return next_area({request.offset});
    case NodeRequest::Kind::kCountLeases: return {.found = count_leases()};
  }
  fail(Errc::kIncompatible, "the memory node knows no request of kind {}; upgrade it",
       static_cast<std::uint32_t>(request.kind));
}

std::string NodeState::saved() const {
  SavedNodeState head{region_size_,    heap_end_,
                      areas_start_,    is_member() ? instance_ : memory_id_,
                      leases_.saved(), {}};
  std::ranges::transform(clients_, head.incarnations.begin(), &Client::incarnation);
  std::string bytes{as_text(bytes_of(head))};
  for (const auto& [name, extent] : areas_)
    bytes += as_text(bytes_of(SavedArea{Name{name}, extent}));
  return bytes;
}

bool NodeState::restore(std::string_view bytes, bool is_current) {
  if (bytes.size() < sizeof(SavedNodeState) ||
      (bytes.size() - sizeof(SavedNodeState)) % sizeof(SavedArea) != 0)
    return false;
  const Bytes all = std::as_bytes(std::span{bytes});
  const auto head = load<SavedNodeState>(all.data());
  if (head.region_size != region_size_) {
    fail(Errc::kInvalidArgument,
         "the node was saved with --memory {}; give that. For another size, move its keys with "
         "pippin kv dump, or let a member whose keys have other copies start on an empty directory",
         format_size(head.region_size));
  }
  leases_.restore(head.leases, Clock::now());
  if (is_current) memory_id_ = head.instance;
  if (is_member() && is_current) instance_ = head.instance;
  heap_end_ = head.heap_end;
  areas_start_ = head.areas_start;
  clients_.resize(head.incarnations.size());
  for (std::size_t i = 0; i < clients_.size(); ++i)
    clients_[i].incarnation = head.incarnations.at(i);
  for (std::size_t at = sizeof head; at != all.size(); at += sizeof(SavedArea)) {
    const auto area = load<SavedArea>(&all[at]);
    areas_.emplace(area.name.view(), area.extent);
  }
  return kReservedBytes <= heap_end_ && heap_end_ <= areas_start_ && areas_start_ <= region_size_;
}

std::size_t NodeState::client_count() const {
  return static_cast<std::size_t>(std::ranges::count(clients_, true, &Client::present));
}

std::uint64_t NodeState::free_beyond(std::uint64_t spare) const {
  const std::uint64_t left = areas_start_ - heap_end_;
  return round_down(left - std::min(spare, left), kAlignment);
}

bool NodeState::is_in_heap(Extent extent) const {
  return extent.start.offset >= kReservedBytes && extent.start.offset <= heap_end_ &&
         extent.size <= heap_end_ - extent.start.offset;
}

NodeReply NodeState::allocate(const NodeRequest& request) {
  const std::uint64_t granted =
      round_up(std::min(request.size, free_beyond(request.spare)), kAlignment);
  if (granted == 0 || granted < request.least) return {.extent = {{heap_end_}, free_beyond(0)}};
  return {.found = 1, .extent = {{std::exchange(heap_end_, heap_end_ + granted)}, granted}};
}

NodeReply NodeState::open_area(const NodeRequest& request) {
  const std::string_view name = request.name.view();
  if (const auto area = areas_.find(name); area != areas_.end()) {
    return {.found = 1, .extent = area->second};
  }
  Extent area{{request.offset}, request.size};
  if (areas_.size() == kMaxAreas || area.size == 0 ||
      (area.start ? !is_in_heap(area) : area.size > free_beyond(request.spare))) {
    return {};
  }
  if (area.start) {
    host_.zero(area);
  } else {
    area.start = {areas_start_ -= round_up(area.size, kAlignment)};
  }
  return {.found = 1, .extent = areas_.emplace(name, area).first->second};
}

NodeReply NodeState::next_area(RemoteAddress from) const {
  NodeReply next;
  for (const auto& [name, area] : areas_) {
    if (area.start >= from && (next.found == 0 || area.start < next.extent.start))
      next = {.found = 1, .extent = area, .process = Name{name}};
  }
  return next;
}

std::uint64_t NodeState::count_leases() const {
  std::set<std::uint64_t> processes;
  for (std::size_t index = 0; index < clients_.size(); ++index) {
    if (leases_.is_held_by(static_cast<std::uint16_t>(index), Clock::now()))
      processes.insert(clients_[index].process.id);
  }
  return processes.size();
}

NodeReply NodeState::find(ClientId id) const {
  if (id.index >= clients_.size()) return {};
  const Client& client = clients_[id.index];
  if (!client.present || client.incarnation != id.incarnation) return {};
  return {.found = 1, .process = client.process.name, .contact = client.contact};
}

}  // namespace pippin::rdma
