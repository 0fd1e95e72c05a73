#pragma once

#include <list>

#include "server/buffer.h"
#include "server/server.h"

namespace pippin::serve {

/// One client's requests and replies in some protocol, without any I/O.
///
/// It takes the requests that have come as a *window*, and carries them out in order. Those with
/// keys share their round trips, and may run on a back core. One without a key runs where the
/// client is, and so may look at or change the state of the connection.
class ProtocolSession : public Client {
 public:
  /// A window is interrupted once the replies are this long, for the caller to take them.
  static constexpr std::size_t kEnoughReplies = 256 * kKiB;

  /// `most_replies` bounds those that have not been taken.
  ProtocolSession(Server& server, std::size_t most_replies);

  /// Adds requests from the front of `input` to the window, which must be done or not begun, and
  /// drops them from `input`. Those bytes must stay where they are until the window is done. What
  /// it leaves must be at the front of the next call's.
  void take_requests(std::string_view& input);

  /// For one that is done.
  void forget_window();

  /// How many of the window's requests there are, and are done.
  std::size_t taken() const { return steps_.size(); }
  std::size_t done() const { return reply_ends_.size(); }

  /// Carries out some of the window, which cancelling does not cut short. Parks.
  void proceed();

  /// How long `replies` was once a request of the window was done.
  std::size_t reply_end(std::size_t request) const { return reply_ends_[request]; }

  /// Whether the client is to be sent away, once the window is done.
  bool is_over() const { return is_over_; }

  Buffer replies;
  std::string addresses;  ///< For `describe`.

 protected:
  using Use = kv::StoreSession::Use;

  /// Calls `add_request` for what is at the front of `input`, and returns whether a request behind
  /// it may be parsed before this has run.
  virtual bool parse(std::string_view& input) = 0;
  virtual void execute(std::size_t request, CoreState& core_state, Keyspace& keys) = 0;
  virtual void forget_requests() = 0;

  [[gnu::always_inline]] void add_request(std::string_view stored_key = {}, Use use = Use::kNone) {
    Keyspace::Step& step = steps_.emplace_back();
    step.key = stored_key;
    step.use = use;
  }

  /// What the store calls a key. It lasts as long as the window.
  [[gnu::always_inline]] std::string_view stored(Name name) {
    return name.lies_bare() ? name.key : prefixed(name);
  }
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }

  /// For a frame after which nothing can be understood.
  void give_up();

  Server& server_;
  bool is_over_ = false;
  bool is_unauthenticated_;  ///< It has yet to give the password.

 private:
  std::string_view prefixed(Name name);
  void carry_out(std::size_t end);

  std::vector<Keyspace::Step> steps_;
  std::vector<std::size_t> reply_ends_;
  std::list<std::string> kept_;
};

}  // namespace pippin::serve
