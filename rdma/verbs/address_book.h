#pragma once

#include <deque>
#include <vector>

#include "rdma/node_requests.h"
#include "rdma/verbs/datagrams.h"

namespace pippin::rdma::verbs {

/// Caches the datagram addresses of a node's other clients. A background fiber asks the node for
/// each address when it is first needed.
class AddressBook {
 public:
  using Destination = Datagrams::Destination;

  /// Datagrams leave by `path`, that of the connection to the node.
  AddressBook(runtime::Core& core, Datagrams& datagrams, Node& node, const Path& path,
              Duration timeout);
  AddressBook(const AddressBook&) = delete;
  AddressBook& operator=(const AddressBook&) = delete;

  /// Parks until the fiber has ended.
  ~AddressBook();

  /// Lists this client's own datagram queue pair with the node. Parks.
  void publish();

  /// Returns `nullopt` while the lookup is in progress. Never parks.
  std::optional<Destination> find(ClientId client);

 private:
  /// The fabric's `Contact`.
  struct ContactInfo {
    Ip gid;
    std::uint32_t queue_pair = 0;  ///< 0 until the client has published.
    std::uint32_t queue_key = 0;
    std::uint16_t local_id = 0;  ///< InfiniBand's LID.
    std::array<std::byte, 6> spare{};
  };

  /// What is known about a client index. `present` and `gone` are incarnations, kept separately so
  /// that a late message to a former holder of the index does not evict the current holder.
  struct Entry {
    Destination destination;
    std::uint16_t present = 0;
    std::uint16_t gone = 0;
    bool being_asked = false;
    Time unreachable_until{};
  };

  [[noreturn]] void serve_lookups();
  void look_up(ClientId client);
  ibv_ah* handle_for(const ContactInfo& contact_info);

  runtime::Core& core_;
  Datagrams& datagrams_;
  Node& node_;
  ibv_ah_attr path_;
  Duration timeout_;
  ibv_gid_entry own_gid_{};
  std::vector<Entry> entries_;
  std::deque<ClientId> wanted_;
  sched::FiberSet fiber_;
};

}  // namespace pippin::rdma::verbs
