#include "kv/heap/epochs.h"

#include <algorithm>

#include "kv/heap/change_log.h"

namespace pippin::kv {

Epochs::Epochs(rdma::Connection& connection, const Root& root)
    : connection_{connection},
      root_{root},
      table_{open_area(connection, "kv/epochs",
                       connection.membership().max_clients * sizeof(Announcement))
                 .start},
      buffer_{connection.buffers()} {
  // Allocate the buffer now: later there may be no memory left to register, and announcements must
  // not stop.
  buffer_.prepare(connection.membership().max_clients * sizeof(Announcement));

  // Other clients read only `clients_seen` entries of the table, so the count must cover ours.
  const std::uint64_t needed = connection.membership().client.index + 1U;
  raise_word(connection, root.clients_seen(), needed);
  // The previous client with this index may have died and left an announcement. It is removed as
  // other clients would remove it: their CAS could undo a WRITE of ours that replaced it.
  if (const Announcement left = rdma::read_word(connection, place_of(needed - 1)); left != 0)
    remove_dead(needed - 1, left);
}

void Epochs::remove_dead(std::size_t client_index, Announcement announcement) const {
  report_lost_changes(connection_, root_);
  rdma::compare_and_swap(connection_, place_of(client_index), announcement, 0);
}

Epochs::Announcement Epochs::announcement_of(Epoch epoch) const {
  return epoch << kIncarnationBits | connection_.membership().client.incarnation;
}

rdma::RemoteAddress Epochs::place_of(std::size_t client_index) const {
  return table_ + client_index * sizeof(Announcement);
}

void Epochs::announce() {
  const Announcement stale = announcement_of(latest_);  // Announcing too old an epoch is safe.
  rdma::Batch batch{connection_};
  batch.write(place_of(connection_.membership().client.index), bytes_of(stale));
  batch.read(root_.epoch(), mutable_bytes_of(latest_));
  read_global_state(batch);
  oldest_ = end_;
}

void Epochs::read_global_state(rdma::Batch& batch) {
  GlobalState fresh;
  batch.fence();
  batch.read(root_.global_state(), mutable_bytes_of(fresh));
  batch.wait();
  global_state_ = fresh;
}

void Epochs::withdraw() {
  open_ = newest_ = nullptr;
  const Announcement none = 0;
  rdma::Batch batch{connection_};
  batch.write(place_of(connection_.membership().client.index), bytes_of(none));
  // Wait until the WRITE has landed. Otherwise it could overwrite the next announcement.
  batch.read(root_.epoch(), mutable_bytes_of(latest_));
  batch.wait();
}

bool Epochs::was_used() {
  std::uint64_t started = 0;
  std::uint64_t ended = 0;
  for (const Cohort& cohort : cohorts_) {
    started += cohort.started;
    ended += cohort.ended;
  }
  return std::exchange(starts_noticed_, started) != started || ended != started;
}

void Epochs::admit(bool is_gated) {
  // If every cohort is in use, new operations keep pinning an older epoch, which only delays reuse.
  if (newest_ == nullptr || (latest_ != newest_->epoch && end_ - oldest_ != cohorts_.size())) {
    newest_ = &cohorts_[end_++ % cohorts_.size()];
    newest_->epoch = latest_;
  }
  open_ = is_gated ? nullptr : newest_;
}

Epochs::Epoch Epochs::catch_up(bool advance) {
  rdma::Batch batch{connection_};
  if (advance) {
    batch.fetch_and_add(root_.epoch(), 1, latest_);
  } else {
    batch.read(root_.epoch(), mutable_bytes_of(latest_));
  }
  read_global_state(batch);
  return advance ? ++latest_ : latest_;
}

Epochs::Epoch Epochs::oldest_pinned() {
  while (&oldest() != newest_ && oldest().started == oldest().ended) ++oldest_;
  return oldest().epoch;
}

Epochs::Oldest Epochs::exchange_announcements(Epoch own_epoch, Need need) {
  const Announcement own = announcement_of(own_epoch);
  std::uint64_t bits = 0;
  rdma::Batch batch{connection_};
  batch.write(place_of(connection_.membership().client.index), bytes_of(own));
  if (should_read_all(need)) return read_all(batch, own_epoch);
  batch.read(root_.epoch_summary(), mutable_bytes_of(bits));
  batch.wait();
  const bool is_same = std::bit_cast<std::uint64_t>(summary_) == bits;
  rounds_of_same_summary_ = is_same ? rounds_of_same_summary_ + 1 : 0;
  summary_ = std::bit_cast<Summary>(bits);
  return {std::min<Epoch>(summary_.bound, own_epoch), {}};
}

bool Epochs::should_read_all(Need need) {
  constexpr std::uint64_t kReadersInARound = 4;
  constexpr unsigned kRoundsOfPatience = 2;
  if (!has_many_clients() || need == Need::kEveryone) return true;
  if (need == Need::kNothing) return false;
  // The summary counts the cores that only read too. If those are most, few draw lots, and so each
  // round without a new summary raises the odds.
  const std::uint64_t cores =
      summary_.busy_cores != 0 ? summary_.busy_cores : global_state_.clients_seen;
  const unsigned doublings =
      std::clamp(rounds_of_same_summary_, kRoundsOfPatience, 8U) - kRoundsOfPatience;
  return connection_.core().random().below(cores) < kReadersInARound << 2 * doublings;
}

Epochs::Oldest Epochs::read_all(rdma::Batch& batch, Epoch own_epoch) {
  announcements_.resize(
      std::min<std::uint64_t>(global_state_.clients_seen, connection_.membership().max_clients));
  const MutableBytes table = std::as_writable_bytes(std::span{announcements_});
  batch.read(table_, buffer_.prepare(table.size()));
  batch.wait();
  std::memcpy(table.data(), buffer_.data(), table.size());
  announcements_.at(connection_.membership().client.index) = 0;
  Epoch least = UINT64_MAX;
  std::uint64_t busy_cores = 1;
  for (const Announcement each : announcements_) {
    if (each != 0) least = std::min(least, each >> kIncarnationBits);
    busy_cores += each != 0 ? 1 : 0;
  }
  const Oldest oldest{std::min(least, own_epoch), least};
  summary_ = {std::min<std::uint64_t>(busy_cores, 8191), (summary_.sequence + 1U) % 8,
              oldest.of_all};
  if (!has_many_clients()) return oldest;

  rounds_of_same_summary_ = 0;
  const auto bits = std::bit_cast<std::uint64_t>(summary_);
  batch.write(root_.epoch_summary(), bytes_of(bits));
  batch.wait();
  return oldest;
}

std::vector<Epochs::Laggard> Epochs::check_laggards(Epoch needed) {
  std::vector<Laggard> living;
  for (std::size_t index = 0; index < announcements_.size(); ++index) {
    const Announcement each = announcements_[index];
    if (each == 0 || each >> kIncarnationBits >= needed) continue;
    const rdma::ClientId client{static_cast<std::uint16_t>(index),
                                static_cast<std::uint16_t>(each)};
    if (std::optional<std::string> process = find_client(connection_, client)) {
      living.push_back({client, std::move(*process)});
    } else {
      remove_dead(index, each);
    }
  }
  return living;
}

}  // namespace pippin::kv
