#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rdma/node/leases.h"

namespace pippin::rdma {

/// Throws unless a region of `size` bytes is large enough to be of use and can be committed here.
void check_region_size(std::uint64_t size);

/// The size of a region for which the user named none.
std::uint64_t default_region_size();

/// The whole huge pages inside an extent. Freeing part of a huge page would split it.
Extent huge_pages_in(Extent extent);

/// All that a memory node's CPU knows: who its clients are, and what it has handed out. It does no
/// I/O, never touches the region, and is not thread-safe.
class NodeState {
 public:
  /// What `NodeState` needs from the node that hosts it. No call may park.
  class Host {
   public:
    virtual ~Host() = default;

    virtual Duration time_of_day() const {
      return std::chrono::system_clock::now().time_since_epoch();
    }

    /// Starts to disconnect a connected client, if the fabric can.
    virtual void expel(ClientId /*client*/) {}

    virtual void zero(Extent extent) = 0;

    /// Gives the pages back to the kernel, if they are not pinned.
    virtual void release(Extent /*extent*/) {}
  };

  NodeState(Host& host, std::uint64_t instance, std::uint64_t region_size,
            std::uint32_t max_clients);
  NodeState(const NodeState&) = delete;
  NodeState& operator=(const NodeState&) = delete;

  /// Throws `Errc::kUnavailable` if the node has all the clients that it can take.
  Membership join(const Process& process);

  /// Call only once the client is fenced.
  void leave(ClientId client);

  NodeReply answer(ClientId asker, const NodeRequest& request);

  /// Serializes what must survive a restart. That includes the clients' incarnations, so that a new
  /// client is never mistaken for a client of an earlier run.
  std::string saved() const;

  /// Returns false for bytes that `saved` did not produce. Throws if the region has another size. A
  /// cluster member keeps its instance ID only if the region `is_current`.
  bool restore(std::string_view bytes, bool is_current);

  /// Makes this run's fencing tokens exceed the previous run's, whose first token was `earlier`.
  /// Call before any client joins.
  void follow_run(std::uint64_t earlier, bool has_crashed);
  std::uint64_t first_token() const { return first_token_; }

  /// The heap, and the areas.
  std::array<Extent, 2> handed_out() const {
    return {{{{kReservedBytes}, heap_end_ - kReservedBytes},
             {{areas_start_}, region_size_ - areas_start_}}};
  }

  /// Whether clients have used the node as a member of a cluster. A member keeps its instance ID
  /// across a clean restart.
  bool is_member() const { return leases_.saved().map_version != 0; }

  std::uint64_t region_size() const { return region_size_; }
  std::uint64_t bytes_handed_out() const { return heap_end_ + (region_size_ - areas_start_); }
  std::size_t client_count() const;

 private:
  struct Client {
    std::uint16_t incarnation = 0;
    bool present = false;
    Process process;
    Contact contact{};
  };

  static constexpr std::size_t kMaxAreas = 1024;

  NodeReply dispatch(ClientId asker, const NodeRequest& request);
  std::uint64_t free_beyond(std::uint64_t spare) const;
  bool is_in_heap(Extent extent) const;
  NodeReply allocate(const NodeRequest& request);
  NodeReply open_area(const NodeRequest& request);
  NodeReply next_area(RemoteAddress from) const;
  NodeReply find(ClientId id) const;
  std::uint64_t count_leases() const;

  Host& host_;
  std::uint64_t first_token_;
  std::optional<Time> crash_;
  std::uint64_t instance_;
  std::uint64_t memory_id_;
  std::uint64_t region_size_;
  std::uint64_t heap_end_ = kReservedBytes;
  std::uint64_t areas_start_;
  std::uint32_t max_clients_;
  std::vector<Client> clients_;  // By index. An earlier run may have had more than `max_clients_`.
  std::map<std::string, Extent, std::less<>> areas_;
  Leases leases_;
};

}  // namespace pippin::rdma
