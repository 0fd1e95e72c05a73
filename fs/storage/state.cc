#include "fs/storage/state.h"

#include <functional>

#include "fs/rules.h"

namespace pippin::fs {
namespace {

template <class Value>
Value decode_text(std::string_view bytes) {
  return rpc::decode<Value>(std::as_bytes(std::span{bytes}));
}

void extend(std::vector<BlockRun>& runs, std::uint32_t block) {
  if (runs.empty() || runs.back().first + runs.back().count != block) runs.push_back({block, 0});
  ++runs.back().count;
}

}  // namespace

/// Applies the entries of one record. The destructor undoes them unless `keep` was called.
class State::Change final : public Site {
 public:
  /// Without a session the change replays the journal, and so checks neither leases nor
  /// reservations.
  Change(State& state, const Credentials& credentials, std::uint64_t stamp,
         SessionId session = kFree)
      : state_{state}, credentials_{credentials}, stamp_{stamp}, session_{session} {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() override {
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  }

  void keep() {
    undo_.clear();
    for (const std::uint32_t block : freed_) state_.set_owner(block, kFree);
    for (const auto& [number, weight] : weights_) {
      const auto inode = state_.inodes_.find(number);
      state_.weight_ -= weight;
      if (inode == state_.inodes_.end()) continue;
      state_.weight_ += inode->second.weight();
      inode->second.attributes.stamp = stamp_;
    }
    if (session_ == kFree) return;
    std::vector<InodeNumber>& orphans = state_.sessions_.at(session_).orphans;
    orphans.insert(orphans.end(), orphans_.begin(), orphans_.end());
    std::erase_if(orphans, [this](InodeNumber number) { return !state_.inodes_.contains(number); });
  }

  bool has_touched_any() const { return !weights_.empty(); }

 private:
  const Credentials& credentials() const override { return credentials_; }

  Inode& reach(InodeNumber number, bool writes) {
    const auto found = state_.inodes_.find(number);
    if (found == state_.inodes_.end()) fail(Errc::kDenied, "there is no inode {}", number);
    const auto allows = [&](const InodeLease& each) {
      return each.session == session_ && (each.writes || !writes);
    };
    if (session_ != kFree && std::ranges::none_of(found->second.holders, allows))
      fail(Errc::kDenied, "the client has no lease to {} inode {}", writes ? "write" : "read",
           number);
    return found->second;
  }

  const Inode& read(InodeNumber number) override { return reach(number, false); }

  Inode& write(InodeNumber number) override {
    Inode& inode = reach(number, true);
    if (weights_.try_emplace(number, inode.weight()).second)
      undo_.emplace_back([&inode, before = inode.attributes] { inode.attributes = before; });
    return inode;
  }

  Inode& create(InodeNumber number) override {
    if (number == 0 || state_.inodes_.contains(number))
      fail(Errc::kDenied, "inode {} cannot be made", number);
    Inode& inode = state_.inodes_[number];
    weights_.try_emplace(number, 0);
    undo_.emplace_back([this, number] { state_.inodes_.erase(number); });
    if (session_ != kFree) inode.holders = {{session_, true, kMakersToken}};
    return inode;
  }

  // Extracting the map node preserves the inode's address, which earlier undo steps refer to.
  void destroy(InodeNumber number) override {
    const auto node = std::make_shared<Inodes::node_type>(state_.inodes_.extract(number));
    for (const PlacedBlock& placed : node->mapped().blocks()) freed_.push_back(placed.block.number);
    undo_.emplace_back([this, node] { state_.inodes_.insert(std::move(*node)); });
  }

  void note_orphan(InodeNumber number) override { orphans_.push_back(number); }

  void release(const Release& lease) override {
    const auto found = state_.inodes_.find(lease.inode);
    if (found == state_.inodes_.end()) return;
    std::vector<InodeLease>& holders = found->second.holders;
    undo_.emplace_back([&holders, before = holders] { holders = before; });
    std::erase_if(holders, [&](const InodeLease& each) {
      return each.session == session_ && each.token == lease.token;
    });
  }

  void take_block(std::uint32_t number) override {
    if (number == 0 || number >= state_.owners_.size() ||
        (session_ != kFree && state_.owners_[number] != session_))
      fail(Errc::kDenied, "the client was not given block {}", number);
    state_.set_owner(number, kInUse);
    undo_.emplace_back([this, number] { state_.set_owner(number, session_); });
  }

  void set_block(Inode& inode, std::uint32_t index, Block block) override {
    const Block old = inode.set_block(index, block);
    if (old.number != 0 && old.number != block.number) freed_.push_back(old.number);
    undo_.emplace_back([&inode, index, old] { inode.set_block(index, old); });
  }

  void set_child(Inode& inode, std::string_view name, std::optional<Child> child) override {
    undo_.emplace_back(
        [&inode, name, old = inode.set_child(name, child)] { inode.set_child(name, old); });
  }

  State& state_;
  const Credentials& credentials_;
  std::uint64_t stamp_;
  SessionId session_;
  std::unordered_map<InodeNumber, std::size_t>
      weights_;  // The weight that each touched inode had before the change.
  std::vector<std::uint32_t> freed_;
  std::vector<InodeNumber> orphans_;
  std::vector<std::function<void()>> undo_;
};

std::string State::apply(const Record& record) {
  const SessionId id = record.session;
  if (const auto* const admit = std::get_if<Admit>(&record.what))
    sessions_[id] = {admit->credentials};
  if (std::holds_alternative<Dismiss>(record.what)) dismiss(id);
  if (const auto* const leases = std::get_if<Lend>(&record.what)) {
    for (const Want& want : leases->leases) lend(id, want, record.stamp);
  }
  if (const auto* const allotment = std::get_if<Allotment>(&record.what)) {
    sessions_.at(id).credit += allotment->credit;
    for (const auto [first, count] : allotment->runs) {
      for (std::uint32_t block = first; block != first + count; ++block) set_owner(block, id);
    }
  }
  const auto* const publish = std::get_if<Publish>(&record.what);
  if (publish == nullptr) return {};

  SessionState& session = sessions_.at(id);
  Change change{*this, session.credentials, record.stamp, id};
  std::uint64_t weight = 0;
  try {
    for (const Entry& entry : decode_text<std::vector<Entry>>(publish->entries)) {
      weight += weight_of(entry);
      fs::apply(entry, change);
    }
    if (weight > session.credit)
      fail(Errc::kDenied, "the client was not given room for so many names");
  } catch (const Error& error) {
    fail(Errc::kDenied, "the log is invalid between bytes {} and {}: {}", publish->start,
         publish->end, error.what());
  }
  change.keep();
  session.credit -= weight;
  session.position = publish->end;
  if (!change.has_touched_any()) return {};
  return std::string{
      as_text(rpc::encode(JournalRecord{record.stamp, session.credentials, publish->entries}))};
}

void State::lend(SessionId session, const Want& want, std::uint64_t token) {
  std::vector<InodeLease>& holders = inodes_.at(want.inode).holders;
  std::erase_if(holders, [&](const InodeLease& each) {
    return each.session == session || !sessions_.contains(each.session);
  });
  holders.push_back({session, want.writes, token});
}

void State::dismiss(SessionId id) {
  const auto session = sessions_.extract(id);
  if (!session) return;
  for (const InodeNumber number : session.mapped().orphans) {
    const auto orphan = inodes_.extract(number);
    for (const PlacedBlock& placed : orphan.mapped().blocks())
      set_owner(placed.block.number, kFree);
    weight_ -= orphan.mapped().weight();
  }
  for (SessionId& owner : owners_) {
    if (owner != id) continue;
    owner = kFree;
    ++free_blocks_;
  }
}

void State::set_owner(std::uint32_t block, SessionId owner) {
  free_blocks_ +=
      (owner == kFree ? 1 : 0) - (std::exchange(owners_.at(block), owner) == kFree ? 1 : 0);
}

// Each inode is encoded separately, after its size, since the size of one encoded message is
// limited.
std::string State::checkpoint() const {
  std::string bytes;
  for (const auto& [number, inode] : inodes_) {
    InodeImage image = inode.image(number);
    image.holders.clear();
    const auto size = static_cast<std::uint32_t>(rpc::encoded_size(image));
    bytes.append(as_text(bytes_of(size))).append(size, '\0');
    rpc::encode(image, std::as_writable_bytes(std::span{bytes}.last(size)));
  }
  return bytes;
}

void State::load(std::string_view checkpoint) {
  while (!checkpoint.empty()) {
    std::uint32_t size = 0;
    checkpoint.remove_prefix(checkpoint.copy(reinterpret_cast<char*>(&size), sizeof size));
    auto image = decode_text<InodeImage>(checkpoint.substr(0, size));
    checkpoint.remove_prefix(std::min<std::size_t>(size, checkpoint.size()));
    const InodeNumber number = image.number;
    inodes_.insert_or_assign(number, Inode{std::move(image)});
  }
}

void State::replay(std::string_view journal_record) {
  const auto record = decode_text<JournalRecord>(journal_record);
  Change change{*this, record.credentials, record.stamp};
  try {
    for (const Entry& entry : decode_text<std::vector<Entry>>(record.entries))
      fs::apply(entry, change);
  } catch (const Error& error) {
    fail(Errc::kCorrupt, "a record of the journal does not fit those before it: {}", error.what());
  }
  change.keep();
}

void State::drop_orphans() {
  std::erase_if(inodes_, [](const auto& each) { return each.second.attributes.links == 0; });
  recount();
}

void State::recount() {
  std::ranges::fill(owners_, kFree);
  free_blocks_ = static_cast<std::uint32_t>(owners_.size());
  set_owner(0, kInUse);
  weight_ = 0;
  for (const auto& [number, inode] : inodes_) {
    weight_ += inode.weight();
    for (const PlacedBlock& placed : inode.blocks()) set_owner(placed.block.number, kInUse);
  }
}

void State::replace(std::vector<InodeImage> changed, std::span<const InodeNumber> removed,
                    std::vector<SessionImage> sessions) {
  for (const InodeNumber number : removed) inodes_.erase(number);
  for (InodeImage& image : changed) {
    const InodeNumber number = image.number;
    inodes_.insert_or_assign(number, Inode{std::move(image)});
  }
  recount();
  sessions_.clear();
  for (SessionImage& image : sessions) {
    sessions_[image.id] = std::move(image.state);
    apply({image.id, 0, Allotment{std::move(image.reservation)}});
  }
}

std::vector<SessionImage> State::session_images() const {
  std::map<SessionId, std::vector<BlockRun>> reservations;
  for (std::uint32_t block = 0; block < owners_.size(); ++block) {
    if (owners_[block] > kInUse) extend(reservations[owners_[block]], block);
  }
  std::vector<SessionImage> images;
  images.reserve(sessions_.size());
  for (const auto& [id, session] : sessions_)
    images.push_back({id, session, std::move(reservations[id])});
  return images;
}

const Inode* State::find(InodeNumber number) const {
  const auto found = inodes_.find(number);
  return found != inodes_.end() ? &found->second : nullptr;
}

const SessionState& State::session(SessionId id) const {
  const auto found = sessions_.find(id);
  if (found == sessions_.end())
    fail(Errc::kNotFound,
         "its session has been ended, since it was silent or its chain has restarted");
  return found->second;
}

std::vector<BlockRun> State::find_free(std::uint32_t count) {
  std::vector<BlockRun> runs;
  for (count = std::min(count, free_blocks_); count != 0;
       next_free_ = (next_free_ + 1) % static_cast<std::uint32_t>(owners_.size())) {
    if (owners_[next_free_] != kFree) continue;
    extend(runs, next_free_);
    --count;
  }
  return runs;
}

}  // namespace pippin::fs
