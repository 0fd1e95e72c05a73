#include "fs/agent/chain.h"

namespace pippin::fs {

Chain plan(const Chain& chain, std::span<const Candidate> present) {
  Chain next = chain;
  next.links.clear();
  for (ChainLink link : chain.links) {
    const auto agent = std::ranges::find(present, link.run, &Candidate::run);
    if (agent == present.end()) continue;
    link.is_complete |= agent->formed == chain.epoch;
    next.links.push_back(std::move(link));
  }
  if (std::ranges::none_of(next.links, &ChainLink::is_complete)) {
    next.links.clear();
    for (const ChainLink& link : chain.links) {
      const auto agent = std::ranges::find(present, link.replica, &Candidate::replica);
      if (link.is_complete && agent != present.end() && next.links.empty())
        next.links.push_back({agent->replica, agent->run, agent->url, true});
    }
    if (next.links.empty()) return chain;
  }
  for (const Candidate& agent : present) {
    if (agent.is_near && next.links.size() < kLongestChain &&
        std::ranges::count(next.links, agent.replica, &ChainLink::replica) == 0)
      next.links.push_back({agent.replica, agent.run, agent.url});
  }
  if (std::ranges::equal(next.links, chain.links, {}, &ChainLink::run, &ChainLink::run))
    return next;
  std::ranges::stable_partition(next.links, &ChainLink::is_complete);
  ++next.epoch;
  return next;
}

std::optional<std::size_t> Neighbours::place() const {
  const auto link = std::ranges::find(chain_.links, run_, &ChainLink::run);
  if (link == chain_.links.end()) return std::nullopt;
  return link - chain_.links.begin();
}

bool Neighbours::adopt(Chain chain) {
  if (chain.epoch < chain_.epoch) return false;
  const bool is_new = chain.epoch != chain_.epoch;
  chain_ = std::move(chain);
  if (!is_new) return false;
  std::exchange(is_over_, std::make_shared<Event>())->set();
  return true;
}

rpc::Client Neighbours::client_of(const std::string& url) {
  if (const auto known = clients_.find(url); known != clients_.end()) return known->second;
  const rpc::Client client = rpc::Client::connect(
      url, {.call_timeout = std::chrono::hours{24}, .reconnect_timeout = {}, .fabric = fabric_});
  return clients_.try_emplace(url, client).first->second;
}

}  // namespace pippin::fs
