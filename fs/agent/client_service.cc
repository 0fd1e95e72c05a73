#include "fs/agent/client_service.h"

#include "runtime/log.h"

namespace pippin::fs {

void ClientService::offer(rpc::Handlers& handlers) {
  HeadLink& head = shared_.head;
  handlers.on(kJoin, [this](const Join& request) { return join(request); });
  handlers.on(kWatch,
              [this](const Watch& watch) { return ingester_of(watch.session)->watch(watch); });
  handlers.on(kFlush,
              [this](const Flush& flush) { ingester_of(flush.session)->flush(flush.position); });
  handlers.on(kAcquire, [this, &head](const Acquire& request) {
    ingester_of(request.session)->flush(request.after);
    return head.acquire(request);
  });
  handlers.on(kReserve, [&head](const Reserve& request) { return head.reserve(request); });
  handlers.on(kUsage, [&head](rpc::Nothing) { return head.usage(); });
  handlers.on(kReadBlocks, [this](const ReadBlocks& request) { return read(request); });
  handlers.on(kLeave, [this](SessionId session) { ingester_of(session)->end_session(); });
}

Joined ClientService::join(const Join& request) {
  const auto check_open = [this] {
    if (is_closed_ || peers_.chain().links.empty())
      fail(Errc::kUnavailable, "the agent is starting or stopping");
  };
  check_open();
  auto ingester = std::make_shared<LogIngester>(shared_, request, fabric_);
  check_open();
  const SessionId session = ingester->session();
  ingesters_[session] = ingester;
  scheduler_
      .spawn(fibers_, {sched::Role::kService},
             [this, own = std::move(ingester)]() mutable {
               const std::shared_ptr<LogIngester> mine = std::move(own);
               mine->run();
               ingesters_.erase(mine->session());
             })
      .set_name("log ingester");
  return {session, peers_.chain().lease_ms, replica_.label().blocks,
          replica_.disk().path_of(Disk::File::kBlocks)};
}

std::shared_ptr<LogIngester> ClientService::ingester_of(SessionId session) const {
  const auto found = ingesters_.find(session);
  if (found == ingesters_.end())
    fail(Errc::kNotFound,
         "its session has been ended, since it was silent or its agent has restarted; see the "
         "agent's log");
  return found->second;
}

std::vector<std::string> ClientService::read(const ReadBlocks& request) {
  constexpr std::size_t kMostBlocks = 1024;
  if (request.blocks.size() > kMostBlocks)
    fail(Errc::kInvalidArgument, "a call reads at most {} blocks", kMostBlocks);
  std::vector<std::string> found = read_blocks(replica_.disk(), request.blocks);
  const std::vector<ChainLink> links = peers_.chain().links;
  const std::optional<std::size_t> own = peers_.place();
  for (std::size_t place = 0; request.asks_others && place < links.size(); ++place) {
    ReadBlocks missing{{}, false};
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!found[i].empty() || place == own) continue;
      missing.blocks.push_back(request.blocks[i]);
      places.push_back(i);
    }
    if (places.empty()) continue;
    std::vector<std::string> theirs;
    try {
      (void)with_timeout(peers_.lease(),
                         [&] { theirs = peers_.call(links[place].url, kReadBlocks, missing); });
    } catch (const Error&) {
      // The next link may have the blocks.
    }
    theirs.resize(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      const FileBlock& block = missing.blocks[i];
      if (!block.placed.block.is(theirs[i])) continue;
      found[places[i]] = theirs[i];
      const bool is_complete = own && own == peers_.place() && replica_.label().is_partial == 0;
      if (!is_complete || !replica_.repair(block, theirs[i])) continue;
      ++repaired_blocks_;
      runtime::log("block {}, at byte {} of inode {}, was damaged; repaired it from {}",
                   block.placed.block.number, block.placed.index * kBlockSize, block.inode,
                   links[place].url);
    }
  }
  return found;
}

void ClientService::close(Duration timeout) {
  is_closed_ = true;
  for (const auto& [session, ingester] : ingesters_) ingester->end("the agent has stopped");
  for (const Time deadline = Clock::now() + timeout;
       !ingesters_.empty() && Clock::now() < deadline;)
    scheduler_.pause(std::chrono::milliseconds{1});
  scheduler_.cancel(fibers_);
  scheduler_.wait_for(fibers_);
  std::exchange(ingesters_, {}).clear();
}

void ClientService::report(runtime::Metrics& metrics) const {
  metrics.gauge({"pippin_fs_clients", "Those of this agent."}, ingesters_.size());
  metrics.counter({"pippin_fs_fetched_bytes_total", "Bytes read from their logs."},
                  shared_.fetched_bytes);
  metrics.counter({"pippin_fs_coalesced_bytes_total", "Bytes of blocks that were dead on arrival."},
                  shared_.coalesced_bytes);
  metrics.counter({"pippin_fs_repaired_blocks_total", "Damaged blocks that another replica had."},
                  repaired_blocks_);
}

}  // namespace pippin::fs
