#pragma once

#include <atomic>

#include <pippin/pippin.h>

#include "base/bytes.h"
#include "base/random.h"
#include "rpc/core_context.h"
#include "tests/support/expect_error.h"

// A service for the tests of calls.
namespace pippin::rpc::trial {

struct Echo {
  std::uint32_t delay_us = 0;
  List<std::string_view> texts{};
  std::string_view text{};
};

inline const Method<Echo, Echo> kEcho{"echo"};
inline const Method<Nothing> kHang{"hang"};

struct Service {
  Handlers handlers() {
    Handlers all;
    all.on(kEcho, [this](const Echo& echo) {
      const Running counted{*this};
      if (echo.delay_us != 0) sleep_for(std::chrono::microseconds{echo.delay_us});
      return echo;
    });
    all.on(kHang, [this](Nothing) {
      const Running counted{*this};
      sleep_for(std::chrono::hours{1});
    });
    return all;
  }

  struct Running {
    explicit Running(Service& owner) : service{owner} {
      ++service.calls;
      service.most_running = std::max<int>(service.most_running, ++service.running);
    }
    ~Running() { --service.running; }
    Service& service;
  };

  std::atomic<int> calls = 0;
  std::atomic<int> running = 0;
  std::atomic<int> most_running = 0;
};

inline std::string noise(std::size_t size, std::uint64_t seed = 1) {
  std::string text(size + sizeof seed, '\0');
  Random random{seed};
  for (std::size_t at = 0; at < size; at += sizeof seed) {
    const std::uint64_t word = random.next();
    std::memcpy(&text[at], &word, sizeof word);
  }
  text.resize(size);
  return text;
}

inline bool eventually(FunctionRef<bool()> holds) {
  using namespace std::chrono_literals;
  for (int i = 0; i < 20'000 && !holds(); ++i) sleep_for(1ms);
  return holds();
}

}  // namespace pippin::rpc::trial
