#include "fs/client/client.h"

#include <pippin/runtime/runtime.h>

namespace pippin::fs {
namespace {

/// Enough log space for the entries of any operation except a write.
constexpr std::size_t kRoomForAnOperation = 8 * kKiB;

/// The log space that operations leave free, so that a lease can be released without waiting.
constexpr std::size_t kRoomForReleases = 256 * kKiB;

std::optional<std::int64_t> count_of(std::optional<Timestamp> time) {
  return time ? std::optional{time->time_since_epoch().count()} : std::nullopt;
}

}  // namespace

Client::Client(std::string_view url, const Options& options, Credentials credentials,
               std::shared_ptr<void> keep)
    : keep_{std::move(keep)},
      credentials_{std::move(credentials)},
      next_number_{random_word() >> 2 | std::uint64_t{1} << 40},
      session_{url, options, credentials_, [this](const auto& recalls) { apply_recalls(recalls); }},
      log_positions_{Mapping::of_small_pages(session_.block_count() * sizeof(std::uint64_t))} {
  made_.set();
}

std::shared_ptr<Client> Client::make(std::string_view url, const Options& options,
                                     Credentials credentials, std::shared_ptr<void> keep) {
  return {new Client{url, options, std::move(credentials), std::move(keep)}, [](Client* client) {
            if (!client->made_.is_inherited()) delete client;
          }};
}

void Client::check_core() const {
  if (sched::Scheduler::of_thread() == &scheduler_) [[likely]]
    return;
  made_.check("a file system");
  fail(Errc::kMisuse,
       "a file system can be used only on the core that opened it; open one on each");
}

Client::~Client() {
  require(sched::Scheduler::of_thread() == &scheduler_,
          "a file system must end on the core that opened it");
  session_.leave();
}

void Client::repeat(FunctionRef<void()> work) {
  constexpr std::uint64_t kOperationsInARow = 64;
  check_core();
  scheduler_.check_may_park();
  // Without a yield, a busy client would never see a recall of its leases.
  if (++operations_ % kOperationsInARow == 0) {
    yield();
    shed();
  }
  LogWriter& log = session_.log();
  for (Needs needs;; supply(needs)) {
    session_.await_validity();
    needs_ = &needs;
    needs.blocks.clear();
    now_ = Timestamp{scheduler_.calendar_time()}.time_since_epoch().count();
    const std::uint64_t head = log.head();
    try {
      work();
    } catch (const Lacking&) {
      continue;
    }
    if (log.head() == head) return;
    log.commit();
    // If the process stalled during the operation, the agent may already have read the log for the
    // last time. Without this check, a lost operation would be reported as done.
    session_.await_validity();
    return;
  }
}

void Client::lack(Needs::Lack what) {
  needs_->lack = what;
  throw Lacking{};
}

void Client::supply(Needs& needs) {
  const LogWriter& log = session_.log();
  switch (needs.lack) {
    case Needs::Lack::kLease: return acquire(needs);
    case Needs::Lack::kBlocks: return fetch_blocks(needs);
    case Needs::Lack::kReservation: return reservation_.fill(session_, needs.reservation);
    case Needs::Lack::kRoom:
      return session_.flush(log.head() - std::min(log.head(), log.capacity() / 2));
  }
}

void Client::need_room(std::size_t bytes) {
  if (session_.log().room() < bytes + kRoomForReleases) [[unlikely]]
    lack(Needs::Lack::kRoom);
}

void Client::need_reservation(BlockReservation::Amount amount) {
  if (reservation_.has(amount)) [[likely]]
    return;
  needs_->reservation = amount;
  lack(Needs::Lack::kReservation);
}

void Client::commit(const decltype(Entry::change)& change) {
  const Entry entry{now_, change};
  const auto weight = static_cast<std::uint32_t>(std::min(weight_of(entry), kRoomForAnOperation));
  need_room(2 * kRoomForAnOperation);
  need_reservation({.credit = weight});
  orphan_ = 0;
  apply(entry, *this);
  session_.log().append(entry);
  if (weight != 0) reservation_.use_credit(session_, weight);
  if (orphan_ == 0 || handles_.contains(orphan_)) return;
  destroy(orphan_);
  session_.log().append({now_, Forget{orphan_}});
}

void Client::change(InodeNumber number, const Change& change) {
  commit(Alter{number, change.mode, change.owner, change.group, change.size,
               count_of(change.accessed), count_of(change.modified)});
}

Inode& Client::create(InodeNumber number) {
  Inode& inode = inodes_[number];
  inode.holders = {{session_.id(), true, kMakersToken}};
  return inode;
}

void Client::drop(InodeNumber number, std::uint64_t count) noexcept {
  const auto handle = handles_.find(number);
  if (handle == handles_.end() || made_.is_inherited()) return;
  handle->second -= std::min(count, handle->second);
  if (handle->second != 0) return;
  handles_.erase(handle);
  const auto is_orphan = [&] {
    const auto inode = inodes_.find(number);
    return inode != inodes_.end() && inode->second.attributes.links == 0;
  };
  if (!is_orphan()) return;
  const Shield shield;
  try {
    atomically([&] { commit(Forget{number}); });
  } catch (const Error&) {
    // The orphan is deleted anyway when the session ends.
  }
}

Status Client::status(InodeNumber number) {
  const Inode& inode = read(number);
  const Attributes& own = inode.attributes;
  return {number,
          own.mode,
          own.links,
          own.owner,
          own.group,
          own.size,
          inode.block_count() * kBlockSize,
          Timestamp{Duration{own.accessed}},
          Timestamp{Duration{own.modified}},
          Timestamp{Duration{own.changed}}};
}

std::vector<DirectoryEntry> Client::list(InodeNumber number) {
  const Inode& directory = read(number);
  if (!directory.attributes.is_directory()) refuse(ENOTDIR);
  check_access(directory.attributes, credentials_, R_OK);
  std::vector<DirectoryEntry> entries;
  entries.reserve(directory.children().size());
  for (const auto& [name, child] : directory.children())
    entries.push_back({name, child.inode, child.type});
  return entries;
}

Usage Client::usage() {
  sync();
  Usage usage = session_.call(kUsage, {});
  usage.free_bytes += reservation_.blocks() * kBlockSize;
  return usage;
}

}  // namespace pippin::fs
