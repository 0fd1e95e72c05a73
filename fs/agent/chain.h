#pragma once

#include <span>

#include "fs/protocol.h"
#include "rpc/wire/versioned_format.h"

// What the agents of a file system agree on in etcd.
namespace pippin::fs {

inline constexpr std::size_t kLongestChain = 3;

struct ChainLink {
  bool operator==(const ChainLink&) const = default;

  std::uint64_t replica = 0;  ///< Its data directory,
  std::uint64_t run = 0;      ///< and its process.
  std::string url;
  bool is_complete = false;  ///< Whether it has all that was acknowledged. The head always is.
};

struct FormerLink {
  bool operator==(const FormerLink&) const = default;

  std::uint64_t replica = 0;
  std::uint64_t last_chain_version = 0;
};

struct Candidate;

struct Chain {
  bool operator==(const Chain&) const = default;

  /// Reads any version. Throws `Errc::kCorrupt` or `Errc::kIncompatible`.
  static Chain parse(std::string_view bytes);

  /// Whether the chain has every write that the agent's replica has acknowledged, so that it may be
  /// made a copy of the chain. If not, etcd has lost some epochs. `tests/models/chain.pml` checks
  /// that.
  bool covers(const Candidate& agent) const;

  std::uint64_t file_system = 0;
  std::uint32_t blocks = 0;
  std::uint32_t lease_ms = 0;
  std::uint64_t chain_version = 0;  ///< Grows when the links, or their order, change.
  std::vector<ChainLink> links{};
  std::vector<FormerLink> former_links{};  ///< The latest to have left.
  std::uint64_t inherited = 0;  ///< A head has come from this epoch, which etcd did not know.
};

/// What an agent says of itself, for as long as its lease lasts.
struct Candidate {
  std::uint64_t replica = 0;
  std::uint64_t run = 0;
  std::string url;
  bool is_near = false;      ///< It is outside, and has copied nearly all.
  std::uint64_t formed = 0;  ///< The latest epoch in which it has caught up as a link.

  // As its `Label` has them.
  std::uint64_t chain_version = 0;
  bool is_partial = false;
  bool has_diverged = false;
};

inline constexpr rpc::VersionedFormat kChainFormat{"PIPNCHN", 2, "the file system's chain in etcd"};
inline constexpr rpc::VersionedFormat kCandidateFormat{"PIPNAGT", 2, "an agent's key in etcd"};

/// What the chain should become, given who is present. If no complete link is, it stays as it is
/// until one comes back; or if it `awaits_all`, until all have, so that the latest becomes the
/// head.
Chain plan(const Chain& chain, std::span<const Candidate> present, bool awaits_all = false);

/// An agent's view of its chain, and its calls to the other agents.
class ChainPeers {
 public:
  ChainPeers(std::uint64_t run, rdma::Options fabric) : run_{run}, fabric_{std::move(fabric)} {}

  const Chain& chain() const { return chain_; }
  Duration lease() const { return std::chrono::milliseconds{chain_.lease_ms}; }

  /// This agent's, if it is a link.
  std::optional<std::size_t> place() const;

  /// Returns whether that has begun a new epoch.
  bool adopt(Chain chain);

  /// Parks. It gives up when the epoch ends.
  template <class Request, class Response>
  Response call(const std::string& url, const rpc::Method<Request, Response>& method,
                const Request& request) {
    const std::shared_ptr<Event> is_over = is_over_;
    return call_unless(*is_over, [&] { return *client_of(url).call(method, request); });
  }

 private:
  rpc::Client client_of(const std::string& url);

  std::uint64_t run_;
  rdma::Options fabric_;
  Chain chain_;
  std::shared_ptr<Event> is_over_ = std::make_shared<Event>();
  std::map<std::string, rpc::Client> clients_;
};

}  // namespace pippin::fs
