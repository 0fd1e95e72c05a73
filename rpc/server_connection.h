#pragma once

#include "rpc/connection.h"
#include "rpc/offer.h"

namespace pippin::rpc {

/// The server's end. It gives each request a fiber, and holds the client to its credits.
class ServerConnection final : Connection {
 public:
  ServerConnection(CoreContext& context, std::unique_ptr<Link> link, const Offer& offer);

  /// Cancels the handlers, and parks until they have ended.
  ~ServerConnection() override;

  /// Parks until the client has gone. Throws if it did anything worse.
  void serve();

  /// Asks the client to go once its calls are answered, and parks until it has.
  void dismiss(Time deadline);

 private:
  class Serving;

  struct Slot {
    sched::FiberState* handler = nullptr;  ///< It may stay after answering, until that has left.
    Time arrived{};
    std::size_t weight = 0;
    bool taken = false;
  };

  void expect(const Header& header) override;
  void deliver(const Header& header, MessageBuffer message) override;
  void start_handler(const Header& request, MessageBuffer message);
  void handle(const Header& request, Bytes message, Time arrived);
  void release(std::uint16_t call);
  void post_failure(std::uint16_t call, Errc code, std::string_view message);
  Meter& meter_of(std::uint32_t method);

  const Offer& offer_;
  std::vector<Meter*> meters_;
  std::vector<Slot> slots_;
  std::size_t large_bytes_ = 0;  // Of requests that are not answered,
  std::size_t held_bytes_ = 0;   // and of those that a handler still holds.
  bool has_sent_directory_ = false;
  sched::FiberSet handlers_;
};

}  // namespace pippin::rpc
