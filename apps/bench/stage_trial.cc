#include "apps/bench/stage_trial.h"

#include "apps/bench/requests.h"
#include "runtime/simulation.h"
#include "server/resp/session.h"

namespace pippin::bench {
namespace {

constexpr std::size_t kStagedValueSize = 32;

constexpr std::array<StageLoad, 3> kRealLoads{{
    {.name = "uniform gets, pipeline 32", .pipeline = 32},
    {.name = "skewed gets", .skew = 0.99},
    {.name = "skewed, half sets, pipeline 8", .skew = 0.99, .pipeline = 8, .set_share = 0.5},
}};

// Only the ratios between the costs matter. Costs of many microseconds mean few requests, which
// makes it affordable to simulate whole seconds.
constexpr std::array<StageLoad, 4> kModelledLoads{{
    {"skewed, slow index", 0.99, 1, 0, 5, 1, 20, 0.5, 1.4},
    {"uniform, slow network", 0, 1, 0, 16, 1, 6, 0.5, 1.4},
    {"uniform, no interference", 0, 1, 0, 6, 1, 6, 1, 1},
    {"uniform, slow index", 0, 1, 0, 4, 1, 24, 0.5, 1.3},
}};

}  // namespace

std::span<const StageLoad> real_stage_loads() { return kRealLoads; }
std::span<const StageLoad> modelled_stage_loads() { return kModelledLoads; }

class StageTrial::Client : public runtime::Tenant {
 public:
  explicit Client(StageTrial& trial) : trial_{trial}, count_{trial.counts_.emplace_back()} {}

  void serve() final {
    for (;; yield()) {
      load_ = trial_.load_.load(std::memory_order_relaxed);
      ask(trial_.loads_[load_]);
      count_.requests.store(requests_ += trial_.loads_[load_].pipeline, std::memory_order_relaxed);
    }
  }

 protected:
  virtual void ask(const StageLoad& load) = 0;

  std::uint64_t draw_key() {
    const std::optional<ycsb::Zipf>& zipf = trial_.distributions_[load_];
    return zipf ? zipf->draw(random_) : random_.below(trial_.keys_);
  }

  StageTrial& trial_;
  ycsb::Random random_{random_word()};

 private:
  Count& count_;
  std::uint64_t requests_ = 0;
  std::size_t load_ = 0;
};

class StageTrial::RealClient final : public Client {
 public:
  explicit RealClient(StageTrial& trial) : Client{trial}, session_{*trial.server_} {}

 private:
  void ask(const StageLoad& load) override {
    for (serve::Buffer* const buffer : {&requests_, &expected_, &session_.replies}) buffer->clear();
    for (unsigned i = 0; i < load.pipeline; ++i) {
      random_.fraction() < load.set_share ? writer_.set(draw_key(), requests_, expected_)
                                          : writer_.get(draw_key(), requests_, expected_);
    }
    std::string_view input = requests_.text();
    session_.take_requests(input);
    while (session_.done() != session_.taken()) session_.proceed();
    if (session_.replies.text() == expected_.text()) return;
    runtime::Core::here().runtime().abort(std::make_exception_ptr(
        Error{Errc::kFailed, "the server answered " + quote(session_.replies.text())}));
  }

  RequestWriter writer_{RequestWriter::Protocol::kResp, kStagedValueSize};
  serve::resp::Session session_;
  serve::Buffer requests_;
  serve::Buffer expected_;
};

class StageTrial::ModelClient final : public Client {
 public:
  using Client::Client;

 private:
  static void spend(double microseconds) {
    runtime::Simulation::of_thread()
        ->processor_of(runtime::Core::here())
        .charge(Duration{static_cast<Duration::rep>(microseconds * 1000)});
  }

  void ask(const StageLoad& load) override {
    constexpr double kMostHot = runtime::HotSet::kMostKeys;
    const Shield shield;
    runtime::Stage& stage = trial_.stages().here();
    const std::uint64_t rank = draw_key();
    const bool is_kept = stage.keeps(as_text(bytes_of(rank)));
    const bool is_hot = load.skew != 0 && rank < runtime::HotSet::kMostKeys;
    if (stage.staging().back_cores == 0) {
      spend(load.mixing * (load.front_us + (is_hot ? 2 * load.hot_us : load.cold_us)));
    } else if (is_kept) {
      const double hot_us = load.hot_us * (1 + stage.staging().hot_keys / kMostHot);
      spend(load.front_us + (is_hot ? hot_us : load.mixing * load.cold_us));
    } else {
      spend(load.front_us + load.handover_us);
      stage.hand_over([&] { spend(load.handover_us + (is_hot ? 2 * load.hot_us : load.cold_us)); });
    }
    stage.count(1);
  }
};

StageTrial::StageTrial(const runtime::Stages::Options& options, const kv::Store* store,
                       std::uint64_t keys, std::span<const StageLoad> loads)
    : keys_{keys}, loads_{loads} {
  for (const StageLoad& load : loads) {
    distributions_.emplace_back();
    if (load.skew != 0) distributions_.back().emplace(keys, load.skew, ycsb::Zipf::Form::kExact);
  }
  if (store != nullptr) {
    server_ = std::make_unique<serve::Server>(serve::Settings{.stages = options}, *store);
  } else {
    stages_ = std::make_unique<runtime::Stages>(options);
  }
  for (unsigned i = 0; i < core_count() * (store != nullptr ? 32 : 12); ++i) {
    if (store != nullptr) {
      stages().admit(std::make_unique<RealClient>(*this));
    } else {
      stages().admit(std::make_unique<ModelClient>(*this));
    }
  }
}

void StageTrial::fill(const kv::Store& store, std::uint64_t keys) {
  constexpr int kFibers = 32;
  std::uint64_t next = 0;
  FiberGroup loaders{OnFailure::kCancelOthers};
  for (int i = 0; i < kFibers; ++i) {
    loaders.spawn([&] {
      while (next < keys) {
        const std::string value = fmt::format("key:{:012}{:v<16}", next++, "");
        store.put(std::string_view{value}.substr(0, RequestWriter::kKeySize), value);
      }
    });
  }
  loaders.join();
}

std::uint64_t StageTrial::requests() const {
  std::uint64_t sum = 0;
  for (const Count& count : counts_) sum += count.requests.load(std::memory_order_relaxed);
  return sum;
}

Measurement StageTrial::measure(Duration window) const {
  const Time begin = Clock::now();
  const std::uint64_t before = requests();
  sleep_for(window);
  return {requests() - before, seconds_in(Clock::now() - begin), {}};
}

}  // namespace pippin::bench
