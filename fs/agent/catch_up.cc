#include "fs/agent/catch_up.h"

#include <unordered_set>

#include "base/random.h"

namespace pippin::fs {
namespace {

struct Fingerprint {
  InodeNumber inode = 0;
  std::uint64_t word = 0;
};

struct Inventory {
  std::vector<Fingerprint> inodes;
  std::vector<SessionImage> sessions;
};

struct InodesWanted {
  std::uint64_t round = 0;
  std::vector<InodeNumber> numbers;
};

struct InodesGiven {
  /// How many of the requested inodes, from the first on, this response covers. Those that no
  /// longer exist have no image.
  std::uint32_t answered = 0;
  std::vector<InodeImage> images{};
};

const rpc::Method<std::uint64_t, Inventory> kListInodes{"fs.chain.list"};
const rpc::Method<InodesWanted, InodesGiven> kFetchInodes{"fs.chain.inodes"};

/// The inode's fingerprint: its stamp and its leases, except leases of sessions that have ended.
std::uint64_t word_of(const Inode& inode, FunctionRef<bool(SessionId)> is_alive) {
  std::uint64_t word = inode.attributes.stamp;
  for (const InodeLease& each : inode.holders)
    word += is_alive(each.session) ? Random{each.token + each.session}.next() : 0;
  return word;
}

/// Returns the inodes for which some block could not be fetched.
std::unordered_set<InodeNumber> copy_blocks(Replica& replica, ChainPeers& peers,
                                            const std::string& source,
                                            std::span<const InodeImage> images,
                                            CatchUpFigures& figures) {
  std::vector<FileBlock> all;
  for (const InodeImage& image : images) {
    for (const PlacedBlock& placed : image.blocks) all.push_back({image.number, placed});
  }
  constexpr std::size_t kAtOnce = kChunkSize / kBlockSize;
  std::unordered_set<InodeNumber> lacking;
  for (std::size_t first = 0; first < all.size(); first += kAtOnce) {
    const auto some = std::span{all}.subspan(first, std::min(kAtOnce, all.size() - first));
    const std::vector<std::string> own = read_blocks(replica.disk(), some);
    ReadBlocks request;
    for (std::size_t i = 0; i < some.size(); ++i) {
      if (own[i].empty()) request.blocks.push_back(some[i]);
    }
    if (request.blocks.empty()) continue;
    std::vector<std::string> theirs = peers.call(source, kReadBlocks, request);
    theirs.resize(request.blocks.size());
    Payload payload;
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      const auto& [inode, placed] = request.blocks[i];
      placed.block.is(theirs[i]) ? payload.add(placed.block.number, theirs[i])
                                 : void(lacking.insert(inode));
    }
    replica.write(std::move(payload));
    figures.blocks += theirs.size();
  }
  return lacking;
}

}  // namespace

void offer_catching_up(rpc::Handlers& handlers, Replica& replica,
                       const std::function<void(std::uint64_t)>& check_round) {
  const State& state = replica.state();
  handlers.on(kListInodes, [&state, check_round](std::uint64_t round) {
    check_round(round);
    Inventory inventory{{}, state.session_images()};
    inventory.inodes.reserve(state.inodes().size());
    const auto is_alive = [&](SessionId id) { return state.sessions().contains(id); };
    for (const auto& [number, inode] : state.inodes())
      inventory.inodes.push_back({number, word_of(inode, is_alive)});
    return inventory;
  });
  handlers.on(kFetchInodes, [&state, check_round](const InodesWanted& wanted) {
    check_round(wanted.round);
    InodesGiven given;
    for (std::size_t size = 0; given.answered != wanted.numbers.size() && size < 4 * kMiB;
         ++given.answered) {
      const InodeNumber number = wanted.numbers[given.answered];
      if (const Inode* const inode = state.find(number))
        size += rpc::encoded_size(given.images.emplace_back(inode->image(number)));
    }
    return given;
  });
}

// Copying blocks overwrites no live data: a link lags only by records whose blocks are still free
// in the link's own state.
void catch_up(Replica& replica, ChainPeers& peers, const std::string& source, std::uint64_t round,
              CatchUpFigures& figures) {
  constexpr std::size_t kAtOnce = 8192;
  replica.drain();
  Inventory inventory = peers.call(source, kListInodes, round);
  if (round == 0) replica.mark_partial(true);
  State& state = replica.state();

  const auto is_alive = [&](SessionId id) {
    return std::ranges::count(inventory.sessions, id, &SessionImage::id) != 0;
  };
  std::unordered_set<InodeNumber> removed;
  for (const auto& [number, inode] : state.inodes()) removed.insert(number);
  std::vector<InodeNumber> differing;
  for (const auto [number, word] : inventory.inodes) {
    const Inode* const own = state.find(number);
    own != nullptr&& word_of(*own, is_alive) == word ? void(removed.erase(number))
                                                     : differing.push_back(number);
  }

  std::vector<InodeImage> changed;
  for (std::span<const InodeNumber> rest = differing; !rest.empty();) {
    const std::span<const InodeNumber> some = rest.first(std::min(kAtOnce, rest.size()));
    InodesGiven given =
        peers.call(source, kFetchInodes, InodesWanted{round, {some.begin(), some.end()}});
    rest = rest.subspan(std::clamp<std::size_t>(given.answered, 1, some.size()));
    const auto lacking = copy_blocks(replica, peers, source, given.images, figures);
    for (InodeImage& image : given.images) {
      // Outside a round, a missing block means that the file has changed meanwhile, so the inode is
      // skipped. In a round it means that the block is damaged on every replica.
      if (round != 0 || !lacking.contains(image.number)) changed.push_back(std::move(image));
    }
  }

  figures.inodes += changed.size();
  const bool differs = !removed.empty() || !changed.empty();
  state.replace(std::move(changed), std::vector<InodeNumber>{removed.begin(), removed.end()},
                round != 0 ? std::move(inventory.sessions) : std::vector<SessionImage>{});
  const Shield shield;
  if (differs) replica.save();
  if (round != 0) replica.mark_partial(false);
}

}  // namespace pippin::fs
