#pragma once

#include <algorithm>
#include <vector>

#include <pippin/pippin.h>

#include "apps/bench/measurement.h"

// The workloads of `pippin bench sched`, written once for both Pippin and the library it is
// compared with. The `Fibers` parameter is an adapter with the interface of `PippinFibers`.
namespace pippin::bench {

struct PippinFibers {
  using Mutex = pippin::Mutex;

  struct Channel {
    void send(int value) { channel.send(value); }
    bool receive(int& value) { return channel.receive(value, {}) == ChannelStatus::kOk; }
    void close() { channel.close(); }

    pippin::Channel<int> channel{1};
  };

  static void yield() { pippin::yield(); }
  auto spawn(auto body) { return pippin::spawn(body); }
  void spawn_and_join(auto body) { spawn(body).join(); }
};

/// The latency is the time from one fiber's yield to that fiber's next turn.
template <class Fibers>
Measurement measure_yield(Duration window, std::uint64_t count) {
  Fibers fibers;
  bool done = false;
  const auto yielder = [&done] {
    while (!done) Fibers::yield();
  };
  std::vector<decltype(fibers.spawn(yielder))> others(count - 1);
  for (auto& other : others) other = fibers.spawn(yielder);
  Fibers::yield();

  Measurement rounds =
      repeat_for(window, std::max<std::uint64_t>(256 / count, 1), [] { Fibers::yield(); });
  rounds.operations *= count;
  done = true;
  for (auto& other : others) other.join();
  return rounds;
}

template <class Fibers>
Measurement measure_spawn(Duration window) {
  Fibers fibers;
  std::uint64_t ran = 0;
  Measurement spawns = repeat_for(window, 128, [&] { fibers.spawn_and_join([&ran] { ++ran; }); });
  spawns.operations = ran;
  return spawns;
}

/// Measures the round trip of a value to another fiber and back.
template <class Fibers, class Channel = typename Fibers::Channel>
Measurement measure_channel(Duration window) {
  Fibers fibers;
  Channel there;
  Channel back;
  auto mirror = fibers.spawn([&] {
    for (int value = 0; there.receive(value);) back.send(value);
  });
  int value = 0;
  const Measurement trips = repeat_for(window, 128, [&] {
    there.send(value);
    back.receive(value);
  });
  there.close();
  mirror.join();
  return trips;
}

/// Two fibers take turns, and each finds the mutex locked. The latency covers one turn of each.
template <class Fibers>
Measurement measure_mutex(Duration window) {
  Fibers fibers;
  typename Fibers::Mutex mutex;
  bool done = false;
  int last_holder = 0;
  std::uint64_t hand_overs = 0;
  const auto take_turn = [&](int holder) {
    mutex.lock();
    hand_overs += std::exchange(last_holder, holder) != holder ? 1 : 0;
    Fibers::yield();
    mutex.unlock();
    Fibers::yield();  // Without this yield, an unfair mutex would let the same fiber lock it again.
  };
  auto rival = fibers.spawn([&] {
    while (!done) take_turn(1);  // NOLINT(bugprone-infinite-loop): another fiber sets it.
  });
  Measurement turns = repeat_for(window, 128, [&] { take_turn(0); });
  turns.operations = hand_overs;
  done = true;
  rival.join();
  return turns;
}

}  // namespace pippin::bench
