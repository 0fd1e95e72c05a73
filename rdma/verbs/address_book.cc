#include "rdma/verbs/address_book.h"

#include <bit>

#include <pippin/error.h>

#include "runtime/log.h"

namespace pippin::rdma::verbs {

AddressBook::AddressBook(runtime::Core& core, const Domain& domain, Node& node, const Path& path,
                         Duration timeout)
    : core_{core},
      domain_{domain},
      node_{node},
      path_{path.address},
      timeout_{timeout},
      entries_(node.membership().max_clients) {
  // The path's hop limit and rate were computed for the route to the node. Another client may be
  // farther away, or on a slower link.
  constexpr std::uint8_t kHopLimit = 64;
  path_.grh.hop_limit = kHopLimit;
  path_.static_rate = IBV_RATE_MAX;
  check(query_gid(&domain.device(), path_.port_num, path_.grh.sgid_index, &own_gid_),
        "read the RDMA port's GID");
  core.scheduler().spawn(family_, {sched::Role::kService}, [this] { serve_lookups(); });
}

AddressBook::~AddressBook() {
  core_.scheduler().cancel(family_);
  core_.scheduler().wait_for(family_);
}

void AddressBook::publish(std::uint32_t queue_pair) {
  const ContactInfo own{std::bit_cast<Ip>(own_gid_.gid), queue_pair, domain_.port().lid};
  node_.ask({.kind = NodeRequest::Kind::kPublishContact, .contact = std::bit_cast<Contact>(own)});
}

std::optional<AddressBook::Destination> AddressBook::find(ClientId client) {
  if (client.index >= entries_.size() || client.incarnation == 0) return Destination{};
  Entry& entry = entries_[client.index];
  if (client.incarnation == entry.present) [[likely]]
    return entry.destination;
  if (client.incarnation == entry.gone || core_.now() < entry.unreachable_until)
    return Destination{};
  if (!std::exchange(entry.being_asked, true)) {
    wanted_.push_back(client);
    if (family_.first != nullptr) core_.scheduler().unpark(*family_.first);
  }
  return std::nullopt;
}

void AddressBook::serve_lookups() {
  set_fiber_name("address book");
  for (;;) {
    while (wanted_.empty()) core_.scheduler().park_cancellably();
    const ClientId client = wanted_.front();
    wanted_.pop_front();
    try {
      look_up(client);
    } catch (const Error& error) {
      entries_[client.index].unreachable_until = core_.now() + std::chrono::seconds{5};
      if (error.code() != Errc::kConnectionLost) {
        runtime::log("messages to another client are dropped for now: {}", error.what());
      }
    }
    entries_[client.index].being_asked = false;
  }
}

void AddressBook::look_up(ClientId client) {
  const NodeReply reply = node_.ask({.kind = NodeRequest::Kind::kFindClient, .client = client});
  const auto contact_info = std::bit_cast<ContactInfo>(reply.contact);
  Entry& entry = entries_[client.index];
  if (reply.found == 0) {
    entry.gone = client.incarnation;
  } else if (contact_info.queue_pair != 0) {
    entry.destination = {handle_for(contact_info), contact_info.queue_pair};
    entry.present = client.incarnation;
  }
}

ibv_ah* AddressBook::handle_for(const ContactInfo& contact_info) {
  Owned<ibv_ah>& handle = handles_[{contact_info.gid.bytes, contact_info.local_id}];
  if (handle) return handle.get();
  if (own_gid_.gid_type != IBV_GID_TYPE_IB) {
    // Creating the handle needs the next hop's Ethernet address, and would block the core to get
    // it. Resolving the address first only parks this fiber.
    const Source source{.ip = std::bit_cast<Ip>(own_gid_.gid), .interface = own_gid_.ndev_ifindex};
    const Link resolved{core_, source, contact_info.gid, 0, sched::after(core_.now(), timeout_)};
  }
  ibv_ah_attr path = path_;
  path.grh.dgid = std::bit_cast<ibv_gid>(contact_info.gid);
  path.dlid = contact_info.local_id;
  handle = domain_.make_address_handle(path);
  return handle.get();
}

}  // namespace pippin::rdma::verbs
