#pragma once

#include <list>

#include "server/buffer.h"
#include "server/server.h"

namespace pippin::serve {

/// One client's requests and replies in some protocol, without any I/O.
///
/// The session parses the requests that have arrived into a batch, the *window*, and executes them
/// in order. Requests with keys share their round trips, and may run on a back core. A request
/// without a key runs on the connection's core, and so may read or change the connection's state.
class ProtocolSession : public Client {
 public:
  /// A window is interrupted once it has produced this many bytes, so that the caller can take
  /// them.
  static constexpr std::size_t kEnoughReplies = 256 * kKiB;

  /// `most_replies` limits the bytes of replies that the caller has not taken yet.
  ProtocolSession(Server& server, std::size_t most_replies);

  /// Parses requests from the front of `input` into the window, and drops them from `input`. The
  /// window must be either done or not yet begun. The parsed bytes must stay in place until the
  /// window is done. What is left of `input` must be at the front of the next call's input.
  void take_requests(std::string_view& input);

  /// Clears the window, which must be done.
  void forget_window();

  /// How many requests the window has, and how many of them are done.
  std::size_t taken() const { return steps_.size(); }
  std::size_t done() const { return reply_ends_.size(); }

  /// Executes some of the window's requests. Cancellation does not interrupt it. Parks.
  void proceed();

  /// The size that `replies` had when the given request of the window was done.
  std::size_t reply_end(std::size_t request) const { return reply_ends_[request]; }

  /// Whether the connection is to be closed once the window is done.
  bool is_over() const { return is_over_; }

  Buffer replies;
  std::string addresses;  ///< For `describe`.

 protected:
  using Use = kv::StoreSession::Use;

  /// Calls `add_request` for the request at the front of `input`. Returns whether the next request
  /// may be parsed before this request has run.
  virtual bool parse(std::string_view& input) = 0;
  virtual void execute(std::size_t request, CoreState& core_state, Keyspace& keys) = 0;
  virtual void forget_requests() = 0;

  /// For a request that was added as `Use::kPut`: what it will store, if it is sure to make that
  /// put and no other call.
  virtual std::optional<Put> put_of(std::size_t request, CoreState& core_state, Keyspace& keys) = 0;

  [[gnu::always_inline]] void add_request(std::string_view stored_key = {}, Use use = Use::kNone) {
    Keyspace::Step& step = steps_.emplace_back();
    step.key = stored_key;
    step.use = use;
  }

  /// The stored form of a key. The view is valid for as long as the window.
  [[gnu::always_inline]] std::string_view stored(Name name) {
    return name.is_stored_bare() ? name.key : prefixed(name);
  }
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }

  /// Ends the session after a malformed frame, past which the input cannot be parsed.
  void give_up();

  Server& server_;
  bool is_over_ = false;
  bool is_unauthenticated_;  ///< The client has yet to give the password.

 private:
  std::string_view prefixed(Name name);
  void carry_out(std::size_t end);
  void complete_put(std::size_t request, CoreState& core_state, Keyspace& keys);

  std::vector<Keyspace::Step> steps_;
  std::vector<std::size_t> reply_ends_;
  std::list<std::string> kept_;
};

}  // namespace pippin::serve
