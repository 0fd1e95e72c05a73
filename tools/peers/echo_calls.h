#pragma once

#include <iostream>
#include <string>

#include <fmt/format.h>

#include "apps/bench/measurement.h"

// What the peers of `pippin bench rpc` share.
namespace peer {

/// Counts calls as `bench::Stopwatch` does, for callers that are callbacks.
class CallTimer {
 public:
  /// Returns whether to call again.
  bool note_answer(pippin::Time sent, bool was_echoed) {
    const pippin::Time now = pippin::Clock::now();
    errors_ += was_echoed ? 0 : 1;
    if (now >= begin_ && now < begin_ + kWindow) {
      ++result_.operations;
      result_.record(now - sent);
    }
    return now < begin_ + kWindow;
  }

  void print() const {
    fmt::print("{{\"ops_per_second\": {:.0f}, \"p99_us\": {}, \"errors\": {}}}\n", result_.rate(),
               result_.microseconds_at(99), errors_);
  }

 private:
  static constexpr std::chrono::seconds kWindow{1};

  pippin::Time begin_ = pippin::Clock::now() + std::chrono::milliseconds{200};
  pippin::bench::Measurement result_{.seconds = kWindow.count(), .latencies = {}};
  std::uint64_t errors_ = 0;
};

/// The `main` of a program that serves, or calls `ADDRESS SIZE IN_FLIGHT`.
template <class Serve, class Call>
int serve_or_call(int argc, char** argv, Serve serve, Call call) {
  if (argc == 1) {
    serve();
  } else if (argc == 4) {
    call(argv[1], std::string(std::stoul(argv[2]), 'e'), std::stoul(argv[3]));
  } else {
    std::cerr << "usage: " << argv[0] << " [ADDRESS SIZE IN_FLIGHT]\n";
    return 2;
  }
  return 0;
}

}  // namespace peer
