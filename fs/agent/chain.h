#pragma once

#include <span>

#include "fs/protocol.h"
#include "rpc/wire/versioned_format.h"

// What the agents of a file system agree on in etcd.
namespace pippin::fs {

inline constexpr std::size_t kLongestChain = 3;

struct ChainLink {
  bool operator==(const ChainLink&) const = default;

  std::uint64_t replica = 0;  ///< Identifies the agent's data directory.
  std::uint64_t run = 0;      ///< Identifies the agent's process.
  std::string url;
  /// Whether the link has every acknowledged write. The head always does.
  bool is_complete = false;
};

struct FormerLink {
  bool operator==(const FormerLink&) const = default;

  std::uint64_t replica = 0;
  std::uint64_t last_chain_version = 0;
};

struct Candidate;

struct Chain {
  bool operator==(const Chain&) const = default;

  /// Reads any version of the format. Throws `Errc::kCorrupt` or `Errc::kIncompatible`.
  static Chain parse(std::string_view bytes);

  /// Whether the chain has every write that the agent's replica has acknowledged, so that the
  /// replica may be overwritten with a copy of the chain's state. If not, etcd has lost some
  /// versions of the chain. `tests/models/chain.pml` checks this rule.
  bool covers(const Candidate& agent) const;

  std::uint64_t file_system = 0;
  std::uint32_t blocks = 0;
  std::uint32_t lease_ms = 0;
  std::uint64_t chain_version = 0;  ///< Grows when the links, or their order, change.
  std::vector<ChainLink> links{};
  std::vector<FormerLink> former_links{};  ///< The most recent links of earlier versions.
  /// A chain version that etcd did not know, but that a head brought along on its disk.
  std::uint64_t inherited = 0;
};

/// The status that an agent keeps in etcd for as long as its etcd lease lasts.
struct Candidate {
  std::uint64_t replica = 0;
  std::uint64_t run = 0;
  std::string url;
  bool is_near = false;      ///< The agent is not a link yet, but has copied nearly all data.
  std::uint64_t formed = 0;  ///< The latest chain version in which it has caught up as a link.

  // Copied from the agent's `Label`.
  std::uint64_t chain_version = 0;
  bool is_partial = false;
  bool has_diverged = false;
};

inline constexpr rpc::VersionedFormat kChainFormat{"PIPNCHN", 2, "the file system's chain in etcd"};
inline constexpr rpc::VersionedFormat kCandidateFormat{"PIPNAGT", 2, "an agent's key in etcd"};

/// Returns what the chain should become, given the agents that are present. If no complete link is
/// present, the chain stays unchanged until one comes back. With `awaits_all` it stays unchanged
/// until all complete links are back, so that the most up-to-date link becomes the head.
Chain plan(const Chain& chain, std::span<const Candidate> present, bool awaits_all = false);

/// An agent's view of its chain, and its calls to the other agents.
class ChainPeers {
 public:
  ChainPeers(std::uint64_t run, rdma::Options fabric) : run_{run}, fabric_{std::move(fabric)} {}

  const Chain& chain() const { return chain_; }
  Duration lease() const { return std::chrono::milliseconds{chain_.lease_ms}; }

  /// This agent's position in the chain (0 is the head), if it is a link.
  std::optional<std::size_t> place() const;

  /// Installs `chain` unless it is outdated. Returns whether the chain version has changed.
  bool adopt(Chain chain);

  /// Calls another agent. Parks. Throws `Errc::kUnavailable` if the chain version changes
  /// meanwhile.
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
