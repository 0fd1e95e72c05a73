#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "rdma/node/leases.h"

namespace pippin::rdma {

/// Throws unless a region of `size` bytes is large enough to be of use and can be committed here.
void check_region_size(std::uint64_t size);

/// The size of a region for which the user named none.
std::uint64_t default_region_size();

/// All that a memory node's CPU knows: who its clients are, and what it has handed out. It does no
/// I/O, never touches the region, and is not thread-safe.
class Ledger {
 public:
  Ledger(std::uint64_t instance, std::uint64_t region_size, std::uint32_t max_clients);

  /// Throws `Errc::kUnavailable` if the node has all the clients that it can take.
  Membership join(const Name& process);

  /// Call only once the client is fenced.
  void leave(ClientId client);

  NodeReply answer(ClientId asker, const NodeRequest& request);

  /// What must outlast a restart. Generations do, so that no client is taken for one of before.
  std::string saved() const;

  /// Returns false for bytes that `saved` did not make. Throws if the region has another size.
  bool restore(std::string_view bytes);

  /// The heap, and the areas.
  std::array<Extent, 2> handed_out() const {
    return {{{{kReservedBytes}, heap_end_ - kReservedBytes},
             {{areas_start_}, region_size_ - areas_start_}}};
  }

  Leases& leases() { return leases_; }

  /// Whether clients have used it as a member of a cluster. It is then the same after a restart.
  bool is_member() const { return leases_.saved().epoch != 0; }

  std::uint64_t region_size() const { return region_size_; }
  std::uint64_t bytes_handed_out() const { return heap_end_ + (region_size_ - areas_start_); }
  std::size_t client_count() const;

 private:
  struct Client {
    std::uint16_t generation = 0;
    bool present = false;
    Name process;
    Contact contact{};
  };

  static constexpr std::size_t kMaxAreas = 1024;

  NodeReply allocate(std::uint64_t size, std::uint64_t least);
  NodeReply open_area(std::string_view name, std::uint64_t size);
  NodeReply find(ClientId id) const;

  std::uint64_t instance_;
  std::uint64_t region_size_;
  std::uint64_t heap_end_ = kReservedBytes;
  std::uint64_t areas_start_;
  std::uint32_t max_clients_;
  std::vector<Client> clients_;  // By index. An earlier run may have had more than `max_clients_`.
  std::map<std::string, Extent, std::less<>> areas_;
  Leases leases_;
};

}  // namespace pippin::rdma
