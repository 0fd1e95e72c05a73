#include "server/protocol_session.h"

namespace pippin::serve {

ProtocolSession::ProtocolSession(Server& server, std::size_t most_replies)
    // The replies of a run that has been carried out must all fit.
    : replies{most_replies + 2 * kEnoughReplies +
              kv::StoreSession::kMostSteps * kv::StoreSession::kLongestPut},
      server_{server},
      is_unauthenticated_{!server.settings().password.empty()} {}

void ProtocolSession::forget_window() {
  steps_.clear();
  reply_ends_.clear();
  kept_.clear();
  forget_requests();
}

void ProtocolSession::take_requests(std::string_view& input) {
  if (done() != 0) forget_window();
  const std::size_t enough = taken() + kv::StoreSession::kMostSteps;
  while (!input.empty() && !is_over_ && taken() < enough && parse(input)) {
  }
}

void ProtocolSession::proceed() {
  const Shield shield;
  runtime::Stage& stage = server_.stages().here();
  const std::size_t first = done();
  const std::size_t limit = std::min(taken(), first + kv::StoreSession::kMostSteps);

  // The front core serves only the hot keys at the start of the batch. Serving later hot keys here
  // too would execute requests out of order.
  std::size_t end = first;
  std::size_t hot_end = first;
  for (; end != limit && steps_[end].use != Use::kNone; ++end) {
    if (stage.keeps(steps_[end].key) && hot_end == end) ++hot_end;
  }
  if (end == first) hot_end = ++end;

  if (hot_end != first) carry_out(hot_end);
  if (hot_end != end && done() == hot_end) stage.hand_over([this, end] { carry_out(end); });
  stage.count(done() - first);
}

void ProtocolSession::carry_out(std::size_t end) {
  CoreState& core_state = server_.core_state();
  Keyspace keys = core_state.keyspace();
  const std::size_t first = done();
  const std::size_t enough = replies.size() + kEnoughReplies;
  for (std::size_t request = first; request != end && end - first > 1; ++request) {
    // An expiry counts from now, and not from an earlier call that ended before this request.
    const Keyspace::Step& step = steps_[request];
    if (step.use == Use::kPut && (step.value.empty() || step.expiry != 0))
      complete_put(request, core_state, keys);
  }
  keys.announce(std::span{steps_}.subspan(first, end - first));
  for (std::size_t request = first;
       request != end && (replies.size() < enough || keys.is_done(request - first)); ++request) {
    keys.turn_to(request - first);
    execute(request, core_state, keys);
    reply_ends_.push_back(replies.size());
  }
}

void ProtocolSession::complete_put(std::size_t request, CoreState& core_state, Keyspace& keys) {
  Keyspace::Step& step = steps_[request];
  const std::optional<Put> put = put_of(request, core_state, keys);
  if (!put || put->value.size() > kv::StoreSession::kLongestPut) {
    step.use = Use::kOther;
    return;
  }
  step.value = put->value;
  step.expiry = put->expiry;
  if (is_stored_bare(put->value, put->envelope)) [[likely]]
    return;
  wrap(kept_.emplace_back(put->value), put->envelope);
  step.value = kept_.back();
}

std::string_view ProtocolSession::prefixed(Name name) { return keep(name.prefixed()); }

void ProtocolSession::give_up() {
  ++server_.core_state().counters.malformed;
  is_over_ = true;
}

}  // namespace pippin::serve
