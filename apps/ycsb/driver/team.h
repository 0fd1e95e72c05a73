#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pippin/kv/store.h>
#include <pippin/sched/time.h>

#include "apps/ycsb/driver/ticker.h"
#include "apps/ycsb/driver/work_part.h"

namespace pippin::ycsb {

/// The processes of one benchmark. They talk through the store, so they need no other connection.
///
/// Each process keeps a `Card` under a reserved key. The card holds a random nonce, and the nonces
/// that the process has seen on the other cards. A card that shows our own nonce was written after
/// we started, so cards left by earlier runs are never trusted. A heartbeat counter on the card
/// distinguishes a slow process from a dead one.
///
/// For use on one fiber. A team of one never touches the store.
class Team {
 public:
  static constexpr unsigned kMaxProcesses = 256;

  /// Parks until every process has joined. `patience` is the time-out: a process counts as failed
  /// if it has not joined within that time, or is later silent for that long.
  Team(const kv::Store& store, WorkPart self, Duration patience);

  /// Parks until every process has made the same call, and returns their messages by index.
  std::vector<std::string> exchange(std::string_view message);

  /// Throws, naming the first line that differs, unless all processes pass the same `settings`.
  void agree_on(std::string_view settings);

  /// A barrier: returns in every process at nearly the same moment.
  void line_up();

  /// Throws if another process has failed or fallen silent.
  void check() const;

  /// Tells the others why this process gives up, if the store still works.
  void resign(std::string_view reason);

 private:
  struct Card {
    std::uint64_t nonce = 0;
    std::uint64_t processes = 0;
    std::uint64_t beats = 0;
    std::array<std::uint64_t, kMaxProcesses> seen{};
    std::array<char, 512> last_words{};
  };

  struct Pulse {
    std::uint64_t beats = 0;
    Time heard;
  };

  void join();
  bool greet(unsigned peer);
  void beat();
  void listen_to(unsigned peer);
  Card read_card(unsigned process) const;
  void write_card() const;
  void check_own_card() const;
  std::string await_message(unsigned peer, std::string_view tag) const;

  kv::Store store_;
  WorkPart self_;
  Duration patience_;
  Card card_;
  std::vector<Pulse> pulses_;
  std::uint64_t round_ = 0;
  std::exception_ptr trouble_;
  std::optional<Ticker> heartbeat_;
};

}  // namespace pippin::ycsb
