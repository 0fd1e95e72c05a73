#include "rpc/inbox.h"

namespace pippin::rpc {

void report_breach(std::string_view what_it_sent, const Header& header) {
  fail(Errc::kCorrupt, "it broke the protocol by sending {} (kind {}, call {}, {} bytes)",
       what_it_sent, static_cast<unsigned>(header.kind), header.call, header.size);
}

void Inbox::run(Addressee& addressee) {
  for (;;) {
    Header header;
    read(mutable_bytes_of(header));
    if (header.kind == Kind::kSlice) {
      read_slice(header, addressee);
      continue;
    }
    if (header.size > kMaxMessageSize) report_breach("a message past the limit of size", header);
    if (!incomplete_.empty() && header.kind != Kind::kGoodbye &&
        incomplete_.erase(header.call) != 0) [[unlikely]] {
      const bool ends_it = header.kind == Kind::kCancel || header.kind == Kind::kFailure;
      if (!ends_it) report_breach("a second message for one call", header);
    }
    addressee.expect(header);
    MessageBuffer message{header.size};
    if (header.is_large()) {
      incomplete_.emplace(header.call, Incomplete{header, std::move(message)});
    } else {
      read(message.bytes());
      addressee.deliver(header, std::move(message));
    }
  }
}

void Inbox::read_in_parts(MutableBytes into, bool is_slice) {
  while (!into.empty()) {
    if (unread_.empty()) {
      // Let the fibers that just got messages run first, while those messages are in the cache.
      scheduler_.yield();
      const std::size_t in_place = is_slice ? link_.receive_slice(into) : 0;
      into = into.subspan(in_place);
      if (in_place == 0) unread_ = link_.receive();
      last_arrival_ = scheduler_.now();
    }
    const std::size_t size = std::min(into.size(), unread_.size());
    std::copy_n(unread_.begin(), size, into.begin());
    into = into.subspan(size);
    unread_ = unread_.subspan(size);
  }
}

void Inbox::read_slice(const Header& slice, Addressee& addressee) {
  const auto found = incomplete_.find(slice.call);
  if (found == incomplete_.end()) report_breach("a slice of no message", slice);
  auto& [header, message, filled] = found->second;
  if (slice.size == 0 || slice.size > std::min(kLargestSlice, header.size - filled)) {
    report_breach("a slice that does not fit its message", slice);
  }
  read_in_parts(message.bytes().subspan(filled, slice.size), true);
  filled += slice.size;
  if (filled < header.size) return;
  addressee.deliver(header, std::move(message));
  incomplete_.erase(found);
}

}  // namespace pippin::rpc
