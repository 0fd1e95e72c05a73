#pragma once

#include "kv/tether.h"
#include "kv/txn/locker.h"

namespace pippin::kv {

/// A core's share of a store on one memory node in another process. While the node is lost, calls
/// fail at once; when it is back, they go on.
class Redialer final : public Share {
 public:
  Redialer(runtime::Core& core, const std::string& url, const Options& options)
      : Share{core, options}, tether_{core, url, options} {
    clock_ = &tether_.clock;
  }

  /// Makes the first connection, and throws if it cannot. Parks.
  void connect(std::shared_ptr<rdma::Fabric> fabric);

  Description describe() const override { return description_; }
  Statistics statistics() const override;
  void look(std::string_view key, FunctionRef<void(const Holding&)> take) override;
  bool perform(Write& write) override;
  void fill(Page& page, std::size_t wanted) override;
  std::size_t count(Page& page) override;
  std::uint64_t erasure_stamp(std::string_view key) override;
  void collect_all() override { reach()->collect_all(); }
  std::uint64_t used_memory() override { return reach()->used_memory(); }
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds patience) override {
    return reach()->open_locker(patience);
  }
  Client* sole_client() override { return tether_.client(); }

  bool poll() noexcept override { return tether_.poll(); }
  bool prepare_to_sleep() noexcept override { return tether_.prepare_to_sleep(); }
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  /// Follows the node's clock, and says so when it meets another run of the node.
  class Witness final : public Tether {
   public:
    Witness(runtime::Core& core, const std::string& url, const Options& options)
        : Tether{core, url, options, {.clock = &clock}}, clock{core.scheduler()} {}

    /// A node that has lost the store is to get the same again.
    void keep_to(const Description& store);

    std::uint64_t instance() const { return instance_; }

    StoreClock clock;

   private:
    void vet(rdma::Connection& connection) override;
    Duration tend(Client& client) override;

    std::uint64_t instance_ = 0;
  };

  bool read(std::string_view key, std::string& value) override;

  /// Throws `Errc::kConnectionLost` if there is no client, and a try to connect does not give one.
  Client::Use reach();

  /// Calls `work` again, once, if it has lost its connection to a node that is still the same. That
  /// happens to a core which was cut off for standing still.
  template <class Work>
  auto on_client(Work work);

  Witness tether_;
  Description description_;
};

}  // namespace pippin::kv
