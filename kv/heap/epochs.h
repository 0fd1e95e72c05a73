#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kv/format/root.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// Tells when no client can still be reading a record that was unlinked.
///
/// The store has one epoch, which only grows. Each operation pins the last epoch that its core had
/// seen, and each core announces its oldest pinned epoch on the memory node. To free records, a
/// core unlinks them, advances the epoch to E, and waits until no announcement is below E: an
/// operation that pinned E began after the unlinking. An idle core withdraws its announcement.
///
/// Any fiber may pin. All that parks is for the heap's one keeper fiber.
class Epochs {
 public:
  using Epoch = std::uint64_t;

  /// The operations that pinned one epoch.
  struct Cohort {
    Epoch epoch = 0;
    std::uint64_t started = 0;
    std::uint64_t ended = 0;
  };

  /// Parks.
  Epochs(rdma::Connection& connection, const Root& root);

  /// The oldest announcements.
  struct Oldest {
    Epoch of_all = 0;
    Epoch of_others = 0;
  };

  /// A client that lives, and holds reclamation up.
  struct Laggard {
    bool operator==(const Laggard&) const = default;

    rdma::ClientId client;
    std::string process;
  };

  /// Null while the core has no announcement.
  Cohort* newest() const { return newest_; }

  /// What new operations join: the newest, or null while a snapshot has closed the gate.
  Cohort* open() const { return open_; }

  /// Returns once the announcement is visible to all, with the epoch and the notices read.
  void announce();

  /// Makes the epoch that was read last the one that new operations pin. Call once its notices
  /// are heeded: others take this core's announcement of the epoch for proof of that.
  void admit(bool is_gated);

  /// They were read after the epoch.
  const GlobalState& global_state() const { return global_state_; }

  /// No operation may be pinned.
  void withdraw();

  /// Whether any operation has been pinned since the last call.
  bool was_used();

  /// Moves the store's epoch on if `advance`, returns it, and reads the notices.
  Epoch catch_up(bool advance);

  /// The oldest epoch that an operation of this core may have.
  Epoch oldest_pinned();

  /// Announces what `oldest_pinned` has given.
  Oldest exchange_announcements(Epoch own_epoch);

  /// Of the other clients whose last announcement was below `needed`, removes those of the dead,
  /// and returns the rest.
  std::vector<Laggard> look_into_laggards(Epoch needed);

 private:
  /// An epoch above its client's generation; 0 for none.
  using Announcement = std::uint64_t;
  static constexpr unsigned kIncarnationBits = 16;

  Announcement announcement_of(Epoch epoch) const;
  rdma::RemoteAddress place_of(std::size_t client_index) const;
  Cohort& oldest() { return cohorts_[oldest_ % cohorts_.size()]; }
  void read_global_state(rdma::Batch& batch);

  Cohort* open_ = nullptr;
  Cohort* newest_ = nullptr;
  std::array<Cohort, 16> cohorts_{};  // Those from `oldest_` up to `end_` are in use.
  std::size_t oldest_ = 0;
  std::size_t end_ = 0;
  Epoch latest_ = 0;
  std::uint64_t starts_noticed_ = 0;

  rdma::Connection& connection_;
  const Root& root_;
  rdma::RemoteAddress table_;
  GlobalState global_state_;
  std::vector<Announcement> announcements_;
  rdma::Buffer buffer_;
};

}  // namespace pippin::kv
