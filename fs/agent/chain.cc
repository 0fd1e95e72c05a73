#include "fs/agent/chain.h"

namespace pippin::fs {

namespace {

struct ChainOfVersion1 {
  std::uint64_t file_system;
  std::uint32_t blocks;
  std::uint32_t lease_ms;
  std::uint64_t chain_version;
  std::vector<ChainLink> links;
};

/// Among the complete links whose agents are present, restarted or not, chooses the link that has
/// served in the latest chain version.
const Candidate* choose_head(const Chain& chain, std::span<const Candidate> present,
                             bool awaits_all) {
  const Candidate* head = nullptr;
  for (const ChainLink& link : chain.links) {
    const auto agent = std::ranges::find(present, link.replica, &Candidate::replica);
    if (link.is_complete && agent == present.end() && awaits_all) return nullptr;
    if (agent == present.end() || agent->is_partial ||
        (!link.is_complete && agent->chain_version <= chain.chain_version))
      continue;
    if (head == nullptr || agent->chain_version > head->chain_version) head = &*agent;
  }
  return head;
}

void note_former_links(const Chain& chain, Chain& next) {
  constexpr std::size_t kMostFormerLinks = 64;
  for (const ChainLink& link : chain.links) {
    std::erase_if(next.former_links,
                  [&](const FormerLink& each) { return each.replica == link.replica; });
    next.former_links.push_back({link.replica, chain.chain_version});
  }
  while (next.former_links.size() > kMostFormerLinks)
    next.former_links.erase(next.former_links.begin());
}

}  // namespace

Chain Chain::parse(std::string_view bytes) {
  const rpc::VersionedFormat first = kChainFormat.of_version(1);
  if (!first.marks(bytes)) return kChainFormat.open<Chain>(bytes);
  auto [file_system, blocks, lease_ms, chain_version, links] = first.open<ChainOfVersion1>(bytes);
  return {file_system, blocks, lease_ms, chain_version, std::move(links)};
}

bool Chain::covers(const Candidate& agent) const {
  const auto former = std::ranges::find(former_links, agent.replica, &FormerLink::replica);
  const std::uint64_t last_chain_version =
      std::ranges::count(links, agent.replica, &ChainLink::replica) != 0 ? chain_version
      : former != former_links.end() ? former->last_chain_version
                                     : 0;
  return !agent.has_diverged && agent.chain_version <= std::max(last_chain_version, inherited);
}

Chain plan(const Chain& chain, std::span<const Candidate> present, bool awaits_all) {
  Chain next = chain;
  next.links.clear();
  bool has_gone_back = false;
  for (ChainLink link : chain.links) {
    const auto agent = std::ranges::find(present, link.run, &Candidate::run);
    if (agent == present.end()) continue;
    has_gone_back |= agent->chain_version > chain.chain_version;
    link.is_complete |= agent->formed == chain.chain_version;
    next.links.push_back(std::move(link));
  }
  if (has_gone_back || std::ranges::none_of(next.links, &ChainLink::is_complete)) {
    const Candidate* const head = choose_head(chain, present, awaits_all);
    if (head == nullptr) return chain;
    next.links = {{head->replica, head->run, head->url, true}};
    if (head->chain_version > chain.chain_version)
      next.chain_version = next.inherited = head->chain_version;
  }
  for (const Candidate& agent : present) {
    if (agent.is_near && chain.covers(agent) && next.links.size() < kLongestChain &&
        std::ranges::count(next.links, agent.replica, &ChainLink::replica) == 0)
      next.links.push_back({agent.replica, agent.run, agent.url});
  }
  if (next.chain_version == chain.chain_version &&
      std::ranges::equal(next.links, chain.links, {}, &ChainLink::run, &ChainLink::run))
    return next;
  std::ranges::stable_partition(next.links, &ChainLink::is_complete);
  note_former_links(chain, next);
  ++next.chain_version;
  return next;
}

std::optional<std::size_t> ChainPeers::place() const {
  const auto link = std::ranges::find(chain_.links, run_, &ChainLink::run);
  if (link == chain_.links.end()) return std::nullopt;
  return link - chain_.links.begin();
}

bool ChainPeers::adopt(Chain chain) {
  if (chain.chain_version < chain_.chain_version) return false;
  const bool is_new = chain.chain_version != chain_.chain_version;
  chain_ = std::move(chain);
  if (!is_new) return false;
  std::exchange(is_over_, std::make_shared<Event>())->set();
  return true;
}

rpc::Client ChainPeers::client_of(const std::string& url) {
  if (const auto known = clients_.find(url); known != clients_.end()) return known->second;
  const rpc::Client client = rpc::Client::connect(
      url, {.call_timeout = std::chrono::hours{24}, .reconnect_timeout = {}, .fabric = fabric_});
  return clients_.try_emplace(url, client).first->second;
}

}  // namespace pippin::fs
