// Simulated connections, on virtual time. The query of the server's URL configures the network.

#include <deque>
#include <mutex>

#include "base/fail.h"
#include "rdma/sim/settings.h"
#include "rpc/transport.h"
#include "runtime/simulation.h"

namespace pippin::rpc {
namespace {

using SimSettings = rdma::sim::Settings;

/// A wait queue for the fibers of several cores. All simulated cores run in one thread, so the
/// mutex exists only because the cross-core form of `wait` requires one.
class CrossCoreWaitList {
 public:
  void wait() {
    static constexpr sched::WaitKind kPeer{"a simulated RPC peer", sched::Reach::kFibers};
    std::unique_lock guard{mutex_};
    waiters_.wait(guard, kPeer, sched::kNever);
  }
  void wake() { waiters_.wake_all(); }

 private:
  std::mutex mutex_;
  sched::WaitQueue waiters_;
};

/// One direction of a connection.
struct Pipe {
  static constexpr std::size_t kCapacity = 512 * kKiB;

  struct Segment {
    Time arrival;
    std::vector<std::byte> bytes;
  };

  void close() {
    is_closed = true;
    change.wake();
  }

  std::deque<Segment> segments;
  std::size_t bytes = 0;
  Time busy_until{};
  bool is_closed = false;
  CrossCoreWaitList change;
};

class SimLink final : public Link {
 public:
  SimLink(const SimSettings& settings, std::shared_ptr<Pipe> out, std::shared_ptr<Pipe> in)
      : settings_{settings}, out_{std::move(out)}, in_{std::move(in)} {}
  ~SimLink() override { shut(); }

  void shut() noexcept override {
    out_->close();
    in_->close();
  }

  std::size_t copy_below() const override { return kKiB; }

  std::size_t send(Pieces pieces) override {
    if (out_->is_closed) report_end();
    if (out_->bytes == Pipe::kCapacity) {
      out_->change.wait();
      return 0;
    }
    std::vector<std::byte> bytes;
    const std::size_t sent = for_first(pieces, most_to_send(), [&](Bytes part) {
      bytes.insert(bytes.end(), part.begin(), part.end());
    });
    out_->segments.push_back({arrival_of(sent), std::move(bytes)});
    out_->bytes += sent;
    out_->change.wake();
    return sent;
  }

  Bytes receive() override {
    while (in_->segments.empty()) {
      if (in_->is_closed) report_end();
      in_->change.wait();
    }
    sleep_until(in_->segments.front().arrival);
    received_ = std::move(in_->segments.front().bytes);
    in_->segments.pop_front();
    in_->bytes -= received_.size();
    in_->change.wake();
    return received_;
  }

 private:
  [[noreturn]] static void report_end() { fail(Errc::kConnectionLost, "it closed the connection"); }

  static std::uint64_t draw(std::uint64_t bound) {
    return runtime::Core::here().random().below(bound);
  }

  bool is_unruly() const { return settings_.network == SimSettings::Network::kUnruly; }

  /// An unruly network splits the stream at random points.
  std::size_t most_to_send() const {
    const std::size_t room = Pipe::kCapacity - out_->bytes;
    return is_unruly() ? std::min(room, 1 + draw(std::uint64_t{2} << draw(18))) : room;
  }

  Time arrival_of(std::size_t bytes) {
    const auto nanoseconds = [](double count) {
      return Duration{static_cast<std::int64_t>(count)};
    };
    const rdma::sim::NicFigures& nic = settings_.nic;
    const Time posted = runtime::Simulation::of_thread()
                            ->processor_of(runtime::Core::here())
                            .charge(nanoseconds(nic.doorbell_ns + nic.post_ns));
    out_->busy_until = std::max(out_->busy_until, posted) +
                       nanoseconds(8 * static_cast<double>(bytes) / nic.gigabits);
    const Time arrival = out_->busy_until + nanoseconds(nic.message_ns);
    if (!is_unruly()) return arrival;
    const rdma::sim::Disorder& disorder = settings_.disorder;
    const Duration longest =
        draw(1000) < disorder.stalls ? disorder.longest_stall : disorder.jitter;
    return arrival + Duration{draw(static_cast<std::uint64_t>(longest.count()))};
  }

  SimSettings settings_;
  std::shared_ptr<Pipe> out_;
  std::shared_ptr<Pipe> in_;
  std::vector<std::byte> received_;
};

class IncomingSimLink final : public IncomingConnection {
 public:
  explicit IncomingSimLink(std::unique_ptr<Link> link) : link_{std::move(link)} {}

  std::unique_ptr<Link> admit(CoreContext& /*context*/) override { return std::move(link_); }
  void refuse(const Error& /*error*/) override { link_.reset(); }

 private:
  std::unique_ptr<Link> link_;
};

class SimListener final : public Listener {
 public:
  /// The simulation's entry for the listener with this endpoint's name. It is null if nothing
  /// listens.
  static SimListener*& at(const Endpoint& endpoint) {
    const std::string name = "rpc/" + endpoint.place.substr(0, endpoint.place.find('?'));
    std::shared_ptr<void>& place = runtime::Simulation::of_thread()->equipment(name);
    if (!place) place = std::make_shared<SimListener*>();
    return *static_cast<SimListener**>(place.get());
  }

  explicit SimListener(const Endpoint& endpoint)
      : endpoint_{endpoint}, registration_{at(endpoint)} {
    if (const std::size_t mark = endpoint.place.find('?'); mark != std::string::npos) {
      settings_ = SimSettings::parse(endpoint.place.substr(mark + 1));
    }
    if (registration_ != nullptr) {
      fail(Errc::kUnavailable, "cannot listen on {}: another server does", quote(endpoint.url()));
    }
    registration_ = this;
  }
  ~SimListener() override { registration_ = nullptr; }

  std::string url() const override { return endpoint_.url(); }

  std::unique_ptr<IncomingConnection> accept() override {
    while (waiting_.empty()) connecting_.wait();
    auto arrival = std::make_unique<IncomingSimLink>(std::move(waiting_.front()));
    waiting_.pop_front();
    return arrival;
  }

  std::unique_ptr<Link> connect_and_greet(const std::string& secret) {
    if (secret != endpoint_.options.secret) fail(Errc::kDenied, "the cluster secrets differ");
    const auto up = std::make_shared<Pipe>();
    const auto down = std::make_shared<Pipe>();
    waiting_.push_back(std::make_unique<SimLink>(settings_, down, up));
    connecting_.wake();
    return std::make_unique<SimLink>(settings_, up, down);
  }

 private:
  Endpoint endpoint_;
  SimListener*& registration_;
  SimSettings settings_;
  std::deque<std::unique_ptr<Link>> waiting_;
  CrossCoreWaitList connecting_;
};

std::unique_ptr<Link> dial_sim(CoreContext& /*context*/, const Endpoint& endpoint) {
  SimListener* const listener = SimListener::at(endpoint);
  if (listener == nullptr) fail(Errc::kUnavailable, "nothing listens there");
  return listener->connect_and_greet(endpoint.options.secret);
}

std::unique_ptr<Listener> listen_on_sim(const Endpoint& endpoint) {
  return std::make_unique<SimListener>(endpoint);
}

}  // namespace

constinit const Transport kSimTransport{"sim", dial_sim, listen_on_sim};

}  // namespace pippin::rpc
