#include "rdma/verbs/address_book.h"

#include <bit>

#include <pippin/error.h>

#include "runtime/log.h"

namespace pippin::rdma::verbs {

AddressBook::AddressBook(runtime::Core& core, Datagrams& datagrams, Node& node, const Path& path,
                         Duration timeout)
    : core_{core},
      datagrams_{datagrams},
      node_{node},
      path_{path.address},
      timeout_{timeout},
      entries_(node.membership().max_clients) {
  // The path's hop limit and rate were computed for the route to the node. Another client may be
  // farther away, or on a slower link.
  constexpr std::uint8_t kHopLimit = 64;
  path_.grh.hop_limit = kHopLimit;
  path_.static_rate = IBV_RATE_MAX;
  check(query_gid(&datagrams.domain().device(), path_.port_num, path_.grh.sgid_index, &own_gid_),
        "read the RDMA port's GID");
  core.scheduler().spawn(fiber_, {sched::Role::kService}, [this] { serve_lookups(); });
}

AddressBook::~AddressBook() {
  core_.scheduler().cancel(fiber_);
  core_.scheduler().wait_for(fiber_);
}

void AddressBook::publish() {
  const ContactInfo own{std::bit_cast<Ip>(own_gid_.gid), datagrams_.queue_pair_number(),
                        datagrams_.queue_key(), datagrams_.domain().port().lid};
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
    if (fiber_.first != nullptr) core_.scheduler().unpark(*fiber_.first);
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
    entry.destination = {handle_for(contact_info), contact_info.queue_pair, contact_info.queue_key};
    entry.present = client.incarnation;
  }
}

ibv_ah* AddressBook::handle_for(const ContactInfo& contact_info) {
  ibv_ah_attr path = path_;
  path.grh.dgid = std::bit_cast<ibv_gid>(contact_info.gid);
  path.dlid = contact_info.local_id;
  // Creating the handle needs the next hop's Ethernet address, and would wait for it without a
  // deadline of ours.
  return datagrams_.handle_for(path, [&] {
    if (own_gid_.gid_type == IBV_GID_TYPE_IB) return;
    const Source source{.ip = std::bit_cast<Ip>(own_gid_.gid), .interface = own_gid_.ndev_ifindex};
    const Link resolved{core_, source, contact_info.gid, 0, sched::after(core_.now(), timeout_)};
  });
}

}  // namespace pippin::rdma::verbs
