#include <pippin/runtime/runtime.h>

#include "fs/client/client.h"

namespace pippin::fs {

Inode& Client::leased(InodeNumber number, bool writes) {
  const auto found = inodes_.find(number);
  if (found != inodes_.end() && (!writes || found->second.holders.front().writes)) [[likely]]
    return found->second;
  if (std::ranges::count(needs_->gone, number) != 0) refuse(ESTALE);
  std::vector<Want>& wants = needs_->leases;
  const auto want = std::ranges::find(wants, number, &Want::inode);
  (want != wants.end() ? *want : wants.emplace_back(Want{number})).writes |= writes;
  lack(Needs::Lack::kLease);
}

// Requests every lease that the operation has ever lacked. Otherwise the operation could lose one
// lease while it waits for the next, forever. Only one request is in flight at a time, since a
// grant replaces the cached inode, and must not overwrite a change made after the request.
void Client::acquire(Needs& needs) {
  const bool waits = is_acquiring_;
  while (is_acquiring_) session_.wait();
  bool has_all = true;
  for (Want& want : needs.leases) {
    const auto held = inodes_.find(want.inode);
    want.token = held != inodes_.end() ? held->second.holders.front().token : 0;
    has_all &= want.token != 0 && (!want.writes || held->second.holders.front().writes);
  }
  if (has_all) return;

  const auto granted = std::make_shared<std::optional<std::vector<InodeNumber>>>();
  is_acquiring_ = true;
  // Another fiber, whose request this one has waited for, may have removed an inode that is
  // requested here. The head must see the whole log first, or it would grant that inode again.
  const std::uint64_t after = waits ? session_.log().head() : last_release_;
  session_.in_background([this, granted, request = Acquire{session_.id(), needs.leases, after}] {
    Grant grant = session_.call(kAcquire, request);
    granted->emplace();
    for (const InodeImage& image : grant) (*granted)->push_back(image.number);
    take(std::move(grant));
    is_acquiring_ = false;
  });
  while (!*granted) session_.wait();
  for (const Want& want : needs.leases) {
    if (want.token == 0 && std::ranges::count(**granted, want.inode) == 0)
      needs.gone.push_back(want.inode);
  }
}

void Client::take(Grant grant) {
  for (InodeImage& image : grant) {
    std::erase_if(image.holders,
                  [this](const InodeLease& each) { return each.session != session_.id(); });
    if (image.holders.empty())
      fail(Errc::kCorrupt, "the agent has sent an inode without its lease");
    const InodeNumber number = image.number;
    inodes_.insert_or_assign(number, Inode{std::move(image)});
  }
}

void Client::give_up(const Release& lease) {
  constexpr std::size_t kRoomForOne = 256;
  const auto held = inodes_.find(lease.inode);
  // An orphan's lease is kept, since no other client may have it. A recall of a lease whose grant
  // is still in flight can be ignored, since the head repeats the recall.
  if (held == inodes_.end() || held->second.holders.front().token != lease.token ||
      held->second.attributes.links == 0 || session_.log().room() < kRoomForOne)
    return;
  release(lease);
  session_.log().append({0, lease});
  session_.log().commit();
  last_release_ = session_.log().head();
}

void Client::apply_recalls(const std::vector<Release>& recalls) {
  for (const Release& lease : recalls) give_up(lease);
  const std::uint64_t head = session_.log().head();
  if (std::exchange(hurried_to_, head) != head)
    session_.in_background([this, head] { session_.flush(head); });
}

void Client::shed() {
  constexpr std::size_t kMostInodes = 1 << 21;
  constexpr std::size_t kAtOnce = 1024;
  if (inodes_.size() <= kMostInodes) return;
  std::vector<Release> some;
  for (std::size_t bucket = random_word(); some.size() < kAtOnce; ++bucket) {
    const std::size_t place = bucket % inodes_.bucket_count();
    for (auto each = inodes_.begin(place); each != inodes_.end(place); ++each)
      some.push_back({each->first, each->second.holders.front().token});
  }
  for (const Release& lease : some) give_up(lease);
}

}  // namespace pippin::fs
