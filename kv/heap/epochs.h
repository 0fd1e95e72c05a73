#pragma once

#include <array>
#include <cstdint>
#include <optional>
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
/// If every core read every announcement, the traffic would grow with the square of their number.
/// So among many cores only a few do so in each round, and publish the result as a `Summary`.
///
/// Any fiber may pin an epoch. The calls that park are only for the `Reclaimer`'s fiber.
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

  /// The oldest announced epoch, with and without this core's.
  struct Oldest {
    Epoch of_all = 0;
    std::optional<Epoch> of_others;  ///< Known only if the core has read all announcements.
  };

  /// What a round must find out.
  enum class Need {
    kNothing,
    kBound,     ///< An epoch that no announcement is below, for chunks that await reclamation.
    kEveryone,  ///< Every announcement.
  };

  /// A live client whose announcement holds up reclamation.
  struct Laggard {
    bool operator==(const Laggard&) const = default;

    rdma::ClientId client;
    std::string process;
  };

  /// Null while the core has no announcement.
  Cohort* newest() const { return newest_; }

  /// The cohort that new operations join: the newest, or null while a snapshot has closed the gate.
  Cohort* open() const { return open_; }

  /// Publishes an announcement for a core that has none, and reads the epoch and the `GlobalState`.
  /// Returns once the announcement is visible to all clients.
  void announce();

  /// Lets new operations pin the epoch that was read last. Call only after applying the
  /// `GlobalState` that was read with it: other clients take this core's announcement of the epoch
  /// as proof of that.
  void admit(bool is_gated);

  /// The state as it was read right after the latest epoch.
  const GlobalState& global_state() const { return global_state_; }

  /// Removes the core's announcement. No operation may hold a pin.
  void withdraw();

  /// Whether any operation has been pinned since the last call.
  bool was_used();

  /// Reads the store's epoch, or increments it if `advance`, and returns it. Also reads the
  /// `GlobalState`.
  Epoch catch_up(bool advance);

  /// The oldest epoch that an operation of this core may still have pinned.
  Epoch oldest_pinned();

  /// Announces `own_epoch`, which comes from `oldest_pinned`, and finds the oldest announcement.
  Oldest exchange_announcements(Epoch own_epoch, Need need);

  /// About how many cores have an announcement, counting this one.
  std::uint64_t busy_cores() const { return std::max<std::uint64_t>(summary_.busy_cores, 1); }

  /// Checks the other clients whose last announcement was below `needed`. Removes the announcements
  /// of dead clients, and returns the live clients.
  std::vector<Laggard> check_laggards(Epoch needed);

 private:
  /// An epoch in the high bits and the client's incarnation in the low bits; 0 for none.
  using Announcement = std::uint64_t;
  static constexpr unsigned kIncarnationBits = 16;

  /// What a core has concluded from reading every announcement. No later announcement is below
  /// `bound` either, so a summary that is old, or that overwrites a newer one, only delays reuse.
  struct Summary {
    std::uint64_t busy_cores : 13;
    std::uint64_t sequence : 3;  ///< Shows that the summary is being renewed.
    Epoch bound : 48;
  };

  bool has_many_clients() const {
    return global_state_.clients_seen > connection_.membership().max_clients / 128;
  }
  bool should_read_all(Need need);
  Oldest read_all(rdma::Batch& batch, Epoch own_epoch);

  void remove_dead(std::size_t client_index, Announcement announcement) const;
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
  Summary summary_{};
  unsigned rounds_of_same_summary_ = 0;

  rdma::Connection& connection_;
  const Root& root_;
  rdma::RemoteAddress table_;
  GlobalState global_state_;
  std::vector<Announcement> announcements_;
  rdma::Buffer buffer_;
};

}  // namespace pippin::kv
