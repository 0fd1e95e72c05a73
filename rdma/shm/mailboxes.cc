#include "rdma/shm/mailboxes.h"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/fail.h"

namespace pippin::rdma::shm {

std::size_t Mailboxes::size_for(std::uint32_t clients) {
  return clients * (sizeof(Listener) + clients * sizeof(Ring));
}

Mailboxes::Mailboxes(std::byte* memory, const Membership& membership)
    : self_{membership.client.index},
      incarnation_{membership.client.incarnation},
      clients_{membership.max_clients},
      node_instance_{membership.node_instance},
      listeners_{reinterpret_cast<Listener*>(memory)},
      rings_{reinterpret_cast<Ring*>(listeners_ + clients_)},
      bell_{::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)} {
  const net::Address address = bell_of(membership.client);
  if (!bell_ || ::bind(bell_.get(), address.get(), address.size()) != 0) {
    fail(Errc::kUnavailable, "cannot open the socket that wakes a core: {}; check ulimit -n",
         describe_errno(errno));
  }
}

net::Address Mailboxes::bell_of(ClientId client) const {
  std::array<char, 64> name{};
  const auto written = fmt::format_to_n(name.data(), name.size(), "pippin-bell/{:x}/{}.{}",
                                        node_instance_, client.index, client.incarnation);
  return net::abstract_address({name.data(), written.out});
}

bool Mailboxes::send(ClientId to, Bytes message) {
  if (to.index >= clients_) return true;
  Ring& outgoing = ring(self_, to.index);
  Message* const place = outgoing.vacancy();
  if (place != nullptr) {
    place->size = message.size();
    std::ranges::copy(message, place->bytes.begin());
    outgoing.push();
  }

  Listener& listening = listeners_[to.index];
  std::atomic<std::uint64_t>& senders = listening.senders[self_ / 64];
  const std::uint64_t own_bit = std::uint64_t{1} << self_ % 64;
  if ((senders.load(std::memory_order_relaxed) & own_bit) == 0) senders |= own_bit;
  // Sender and receiver both exchange `sleeper` atomically, so either the receiver sees the message
  // before it sleeps, or the sender sees that it must wake the receiver.
  if (const std::uint16_t sleeper = listening.sleeper.exchange(0)) {
    const net::Address bell = bell_of({to.index, sleeper});
    ::sendto(bell_.get(), nullptr, 0, 0, bell.get(), bell.size());
  }
  return place != nullptr;
}

template <class Visit>
bool Mailboxes::any_incoming(Visit visit) const {
  bool any = false;
  for (std::size_t first = 0; first < clients_; first += 64) {
    std::uint64_t senders = listeners_[self_].senders[first / 64].load(std::memory_order_acquire);
    for (; senders != 0; senders &= senders - 1) {
      any |= visit(ring(first + static_cast<std::size_t>(std::countr_zero(senders)), self_));
    }
  }
  return any;
}

bool Mailboxes::receive(FunctionRef<void(Bytes)> deliver) {
  return any_incoming([deliver](Ring& incoming) {
    std::size_t count = 0;
    for (; count < kRingSize && incoming.front() != nullptr; ++count) {
      const Message& message = *incoming.front();
      deliver({message.bytes.data(), std::min<std::size_t>(message.size, kMaxMessageSize)});
      incoming.pop();
    }
    return count != 0;
  });
}

bool Mailboxes::prepare_to_sleep() {
  listeners_[self_].sleeper.exchange(incarnation_);
  return !any_incoming([](Ring& incoming) { return incoming.front() != nullptr; });
}

}  // namespace pippin::rdma::shm
