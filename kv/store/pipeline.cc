#include <pippin/kv/pipeline.h>

#include "base/scope_guard.h"
#include "kv/store/session.h"

namespace pippin::kv {

struct Pipeline::State {
  /// `Operation::kModify` stands for an `add`.
  struct Call {
    Operation operation{};
    std::string key;
    std::string value;
    Ttl ttl;
    std::int64_t amount = 0;
    Result result;
  };

  enum class Phase {
    kIdle,
    kRunning,
    kEnded,      ///< The operations are done, but `Store::run` has not returned yet.
    kAbandoned,  ///< `Store::run` has given up at its deadline, and another fiber ends the run.
  };

  std::size_t append(Operation operation, std::string_view key, std::string_view value = {},
                     Ttl ttl = {}, std::int64_t amount = 0) {
    check_key_size(key.size());
    check_value_size(value.size());
    check_ttl(ttl);
    if (size == calls.size()) calls.emplace_back();
    Call& call = calls[size];
    call.operation = operation;
    call.key = key;
    call.value = value;
    call.ttl = ttl;
    call.amount = amount;
    return size++;
  }

  void run(Backend& backend) {
    StoreSession session{backend};
    while (done != size && phase != Phase::kAbandoned) {
      steps.clear();
      for (std::size_t i = done; i < std::min(size, done + StoreSession::kMostSteps); ++i) {
        const Call& call = calls[i];
        const StoreSession::Use use = call.operation == Operation::kGet ? StoreSession::Use::kGet
                                      : call.operation == Operation::kPut
                                          ? StoreSession::Use::kPut
                                          : StoreSession::Use::kOther;
        steps.push_back({call.key, use, call.value, call.ttl ? backend.expiry_of(call.ttl) : 0});
      }
      session.announce(steps);
      for (std::size_t step = 0; step < steps.size(); ++step, ++done) {
        session.turn_to(step);
        carry_out(calls[done], steps[step].expiry, session, backend);
      }
    }
  }

  static void carry_out(Call& call, Expiry expiry, StoreSession& session, Backend& backend) {
    Result& result = call.result;
    result.ok = true;
    result.sum = 0;
    if (call.operation == Operation::kGet) {
      return session.get(call.key, [&result](const ValueView& found) {
        result.ok = found.is_present;
        result.value = found.value;
      });
    }
    result.value.clear();
    if (call.operation == Operation::kPut) {
      session.set(call.key, call.value, expiry);
    } else if (call.operation == Operation::kModify) {
      result.sum = backend.add(call.key, call.amount);
    } else {
      result.ok = backend.write(call.operation, call.key, call.value, call.ttl);
    }
  }

  std::vector<Call> calls;  // Those from `size` on are kept for their memory.
  std::vector<StoreSession::Step> steps;
  std::size_t size = 0;
  std::size_t done = 0;
  Phase phase = Phase::kIdle;
};

Pipeline::Pipeline() = default;
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

Pipeline::State& Pipeline::state() {
  if (!state_ || state_->phase == State::Phase::kAbandoned) state_ = std::make_shared<State>();
  if (state_->phase != State::Phase::kIdle)
    fail(Errc::kMisuse, "the pipeline is being run; give each fiber a pipeline of its own");
  return *state_;
}

std::size_t Pipeline::get(std::string_view key) { return state().append(Operation::kGet, key); }

std::size_t Pipeline::put(std::string_view key, std::string_view value, Ttl ttl) {
  return state().append(Operation::kPut, key, value, ttl);
}

std::size_t Pipeline::update(std::string_view key, std::string_view value, Ttl ttl) {
  return state().append(Operation::kUpdate, key, value, ttl);
}

std::size_t Pipeline::insert(std::string_view key, std::string_view value, Ttl ttl) {
  return state().append(Operation::kInsert, key, value, ttl);
}

std::size_t Pipeline::add(std::string_view key, std::int64_t amount) {
  return state().append(Operation::kModify, key, {}, {}, amount);
}

std::size_t Pipeline::expire(std::string_view key, Ttl ttl) {
  return state().append(Operation::kExpire, key, {}, ttl);
}

std::size_t Pipeline::erase(std::string_view key) { return state().append(Operation::kErase, key); }

std::size_t Pipeline::size() const noexcept { return state_ ? state_->size : 0; }
std::size_t Pipeline::done() const noexcept { return state_ ? state_->done : 0; }

void Pipeline::clear() noexcept {
  // A run goes on with what it was given.
  if (state_ && state_->phase != State::Phase::kIdle) state_.reset();
  if (state_) state_->size = state_->done = 0;
}

const Pipeline::Result& Pipeline::operator[](std::size_t position) const {
  if (position >= done()) {
    fail(
        Errc::kMisuse,
        "operation {} of the pipeline has no result, since only {} have been done; call Store::run "
        "first",
        position, done());
  }
  return state_->calls[position].result;
}

void Store::run(Pipeline& pipeline) const {
  using Phase = Pipeline::State::Phase;
  Backend& backend = backend_of(*this);
  Pipeline::State& state = pipeline.state();
  const std::shared_ptr<Pipeline::State> kept = pipeline.state_;
  state.done = 0;
  state.phase = Phase::kRunning;
  const ScopeGuard end{[&] {
    if (state.phase != Phase::kAbandoned) state.phase = Phase::kIdle;
  }};
  if (!backend.admit_call({})) {
    const Shield shield;  // Several steps may have taken effect by the time that one is reported.
    return state.run(backend);
  }
  const auto is_get = [](const auto& call) { return call.operation == Operation::kGet; };
  const bool writes = !std::ranges::all_of(std::span{state.calls}.first(state.size), is_get);
  const ScopeGuard leave_to_runner{[&] {
    if (state.phase == Phase::kEnded) return;
    state.phase = Phase::kAbandoned;
    if (pipeline.state_ == kept) pipeline.state_.reset();
  }};
  const auto run_to_the_end = [&backend, kept] {
    const ScopeGuard note_end{[&kept] {
      if (kept->phase == Phase::kRunning) kept->phase = Phase::kEnded;
    }};
    kept->run(backend);
  };
  backend.detached_operations().run(run_to_the_end, writes);
}

}  // namespace pippin::kv
