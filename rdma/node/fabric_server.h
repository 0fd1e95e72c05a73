#pragma once

#include <functional>
#include <string>

#include <pippin/rdma/options.h>

#include "net/channel.h"
#include "rdma/node_requests.h"

namespace pippin::rdma {

/// What a node has found in its data directory.
struct NodeStart {
  enum class Image {
    kNone,
    kCurrent,  ///< The last run saved it when it stopped.
    kStale,    ///< The last run started from it, and crashed before its first checkpoint.
  };

  Image image = Image::kNone;
  Duration saved_at{};  ///< When the image was saved, as wall-clock time since 1970.
  bool has_crashed = false;
  std::uint64_t folder = 0;  ///< The directory's ID: random, and the same in every run.
};

struct NodeOptions {
  std::string url;  ///< One URL, or an `shm` and a `tcp` URL separated by a comma.
  std::uint64_t memory = 0;

  /// `verbs` only: the address at which clients reach the RDMA device, if it is not the URL's.
  std::string advertise{};

  Options fabric{};

  /// Whether clients only READ and WRITE, and exchange no messages. The devices then need neither
  /// atomics nor datagrams.
  bool is_plain = false;

  /// While no client can reach the region, the fabric keeps the reason here. Otherwise it is empty.
  std::shared_ptr<std::string> outage = std::make_shared<std::string>();

  /// Where the region is kept while the node is stopped, if anywhere.
  std::string data_folder{};

  /// For a node that works on its own memory: called with the region before any client can connect.
  std::function<void(MutableBytes)> on_region{};

  /// With a data directory: called with the node's URL while only this process may connect.
  std::function<void(const std::string&, const NodeStart&)> recover{};

  /// Called with the error when a save fails, and returns whether to retry. May park. If it is
  /// unset or returns false, the error is thrown.
  std::function<bool(const Error&)> should_save_again{};
};

/// A fabric's side of a memory node: owns the region, and lets clients' verbs reach it. Its
/// constructor may start fibers of its own; its destructor may park to end them.
class FabricServer {
 public:
  using Answer = FunctionRef<NodeReply(const NodeRequest&)>;

  virtual ~FabricServer() = default;

  /// Where control connections arrive.
  virtual net::Socket& listener() = 0;

  /// What clients open, with the real port if 0 was asked for.
  virtual std::string url() const = 0;

  virtual std::uint32_t max_clients() const = 0;

  /// The region, for the node to load and save.
  virtual MutableBytes region() = 0;

  /// As `NodeState::Host::release`, for whole huge pages.
  virtual void release(Extent /*extent*/) {}

  /// Serves an authenticated client until it disconnects, and always ends by throwing. The client
  /// is then fenced. `answer` must run on the calling core. Parks, cancellably.
  virtual void serve(net::Channel& channel, const Membership& membership, Answer answer) = 0;

 protected:
  /// The request loop of `serve`, for a fabric whose channel carries only `NodeRequest`s.
  [[noreturn]] static void answer_requests(net::Channel& channel, Answer answer) {
    for (;;) {
      channel.await_peer();
      channel.send(answer(channel.receive<NodeRequest>()));
    }
  }
};

/// Binds the listening socket. Errors are worded for the user of `pippin memnode --listen url`.
/// Refuses a non-loopback address unless there is a cluster secret.
net::Socket listen_for_clients(const net::Address& address, const NodeOptions& options);

}  // namespace pippin::rdma
