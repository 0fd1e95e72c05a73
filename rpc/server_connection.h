#pragma once

#include "rpc/connection.h"
#include "rpc/offer.h"

namespace pippin::rpc {

/// The server's end of a connection. It runs each request on its own fiber, and enforces the
/// client's credit limits.
class ServerConnection final : Connection {
 public:
  ServerConnection(CoreContext& context, std::unique_ptr<Link> link, const Offer& offer);

  /// Cancels the handlers, and parks until they have ended.
  ~ServerConnection() override;

  /// Parks until the connection ends. Throws if it ended for any reason but a disconnect, such as a
  /// protocol violation.
  void serve();

  /// Asks the client to close once its calls are answered, and parks until it has, or until
  /// `deadline`.
  void dismiss(Time deadline);

 private:
  class Serving;

  struct Slot {
    /// May remain set after the handler has answered, until the response has been sent.
    sched::FiberState* handler = nullptr;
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
  std::size_t large_bytes_ = 0;  // Bytes of large requests that are not answered yet.
  std::size_t held_bytes_ = 0;   // Bytes of large requests that a handler still holds.
  bool has_sent_directory_ = false;
  sched::FiberSet handlers_;
};

}  // namespace pippin::rpc
