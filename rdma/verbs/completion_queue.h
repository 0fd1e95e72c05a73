#pragma once

#include <array>
#include <optional>
#include <span>

#include "rdma/verbs/ibv/owned.h"
#include "runtime/core.h"

namespace pippin::rdma::verbs {

/// A completion queue that is polled while its core is awake, and wakes it otherwise.
class CompletionQueue {
 public:
  static constexpr std::size_t kBurst = 32;

  /// Parks.
  CompletionQueue(runtime::Core& core, ibv_context& device, std::size_t capacity);

  ibv_cq& handle() const { return *queue_; }

  /// The next completions, up to `kBurst`. They are valid until the next call.
  std::span<const ibv_wc> poll() {
    if (taken_ == 0) take();
    if (taken_ < 0) [[unlikely]]
      report_breakage();
    return {burst_.data(), static_cast<std::size_t>(std::exchange(taken_, 0))};
  }

  /// Makes the next completion wake the core. Returns false if a completion is already waiting.
  bool prepare_to_sleep() noexcept;

 private:
  void take() {
    taken_ =
        extended_ != nullptr ? take_extended() : ::ibv_poll_cq(queue_.get(), kBurst, burst_.data());
  }
  int take_extended();
  void create(ibv_context& device, std::size_t capacity, int vector);
  void acknowledge_event();
  [[noreturn]] static void report_breakage();

  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> queue_;
  ibv_cq_ex* extended_ = nullptr;  // The same queue, if the provider has extended ones.
  std::optional<runtime::Poller::Watch> watch_;
  bool armed_ = false;  // The next completion raises an event, or one waits in the channel.
  int taken_ = 0;       // In `burst_` and not yet returned; negative after an error.
  std::array<ibv_wc, kBurst> burst_{};
};

}  // namespace pippin::rdma::verbs
