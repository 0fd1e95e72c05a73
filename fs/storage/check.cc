#include "fs/storage/check.h"

#include "fs/storage/replica.h"

namespace pippin::fs {
namespace {

void note(std::vector<std::string>& faults, std::string fault) {
  constexpr std::size_t kMostFaults = 100;
  if (faults.size() < kMostFaults) faults.push_back(std::move(fault));
}

class Examination {
 public:
  Examination(Disk& disk, CheckReport::OfDisk& report) : disk_{disk}, report_{report} {
    try {
      load();
      check_tree();
    } catch (const Error& error) {
      note(report_.faults, error.what());
      state_.reset();
    }
  }

  bool is_readable() const { return state_.has_value(); }

  void check_blocks(std::span<Disk* const> helpers) {
    constexpr std::size_t kAtOnce = 256;
    std::vector<FileBlock> all;
    for (const auto& [number, inode] : state_->inodes()) {
      for (const PlacedBlock& placed : inode.blocks()) all.push_back({number, placed});
    }
    std::ranges::sort(all, {}, [](const FileBlock& each) { return each.placed.block.number; });
    report_.blocks = all.size();
    for (std::size_t first = 0; first < all.size(); first += kAtOnce) {
      const auto some = std::span{all}.subspan(first, std::min(kAtOnce, all.size() - first));
      const std::vector<std::string> found = read_blocks(disk_, some);
      for (std::size_t i = 0; i < some.size(); ++i) {
        const std::uint32_t number = some[i].placed.block.number;
        if (first + i != 0 && all[first + i - 1].placed.block.number == number)
          complain(some[i], "is in another place too");
        if (found[i].empty() && !repair(some[i], helpers)) complain(some[i], "is damaged");
      }
    }
  }

  void compare_with(const Examination& first, std::vector<std::string>& differences) const {
    const std::string name = quote(disk_.path_of(Disk::File::kBlocks));
    if (file_system_ != first.file_system_)
      return note(differences, name + " is of another file system");
    for (const auto& [number, inode] : state_->inodes()) {
      const Inode* const theirs = first.state_->find(number);
      if (theirs == nullptr || theirs->attributes != inode.attributes ||
          !have_same_contents(inode, *theirs))
        note(differences,
             fmt::format("{} has {}, which the first directory {}", name, path_of(number),
                         theirs == nullptr ? "lacks" : "has otherwise"));
    }
    for (const auto& [number, inode] : first.state_->inodes()) {
      if (state_->find(number) == nullptr)
        note(differences, fmt::format("{} lacks {}", name, first.path_of(number)));
    }
  }

 private:
  struct Name {
    InodeNumber parent = 0;
    std::string_view name;
    std::uint32_t count = 0;
  };

  static bool have_same_contents(const Inode& one, const Inode& other) {
    return one.target == other.target && one.children() == other.children() &&
           one.blocks() == other.blocks();
  }

  void load() {
    const std::optional<Label> label = Label::read(disk_);
    if (!label || label->is_formatted == 0) fail(Errc::kNotFound, "there is no file system");
    if (label->is_partial != 0) fail(Errc::kUnavailable, "it is a replica that has not caught up");
    file_system_ = label->file_system;
    State& state = state_.emplace(label->blocks);
    Journal{disk_, label->journal_size()}.recover(
        [&](std::string_view bytes) { state.load(bytes); },
        [&](std::string_view record) { state.replay(record); });
    state.drop_orphans();
    report_.inodes = state.inodes().size();
  }

  void check_tree() {
    const auto fault = [this](InodeNumber number, std::string_view what) {
      note(report_.faults, fmt::format("{} {}", path_of(number), what));
    };
    if (state_->find(kRoot) == nullptr) fail(Errc::kCorrupt, "there is no root");
    for (std::vector<InodeNumber> ahead{kRoot}; !ahead.empty();) {
      const InodeNumber number = ahead.back();
      ahead.pop_back();
      const Inode& directory = *state_->find(number);
      std::uint32_t links = 2;
      for (const auto& [name, child] : directory.children()) {
        const bool is_first =
            names_.try_emplace(child.inode, Name{number, name}).first->second.count++ == 0;
        const Inode* const inode = state_->find(child.inode);
        if (inode == nullptr || (inode->attributes.mode & S_IFMT) != child.type) {
          fault(child.inode, "has no inode of its type");
        } else if (S_ISDIR(child.type) &&
                   (!is_first || child.inode == kRoot || inode->attributes.parent != number)) {
          fault(child.inode, "has another parent too");
        } else if (S_ISDIR(child.type)) {
          ahead.push_back(child.inode);
          ++links;
        }
      }
      if (links != directory.attributes.links) fault(number, "has a wrong count of links");
    }
    for (const auto& [number, inode] : state_->inodes()) {
      const auto name = names_.find(number);
      if (name == names_.end()
              ? number != kRoot
              : !inode.attributes.is_directory() && name->second.count != inode.attributes.links)
        fault(number, "has a wrong count of links");
    }
  }

  std::string path_of(InodeNumber number) const {
    if (number != kRoot && !names_.contains(number)) return fmt::format("inode {}", number);
    std::string path;
    for (; number != kRoot; number = names_.at(number).parent)
      path.insert(0, fmt::format("/{}", names_.at(number).name));
    return quote(path.empty() ? "/" : path);
  }

  void complain(const FileBlock& block, std::string_view what) {
    note(report_.faults, fmt::format("block {}, at byte {} of {}, {}", block.placed.block.number,
                                     block.placed.index * kBlockSize, path_of(block.inode), what));
  }

  bool repair(const FileBlock& block, std::span<Disk* const> helpers) {
    return std::ranges::any_of(helpers, [&](Disk* helper) {
      const std::string bytes = read_blocks(*helper, {&block, 1}).front();
      if (bytes.empty()) return false;
      disk_.write_durably(Disk::File::kBlocks, {block.placed.block.number * kBlockSize, bytes});
      ++report_.repaired;
      return true;
    });
  }

  Disk& disk_;
  CheckReport::OfDisk& report_;
  std::uint64_t file_system_ = 0;
  std::optional<State> state_;
  std::unordered_map<InodeNumber, Name> names_;
};

}  // namespace

CheckReport check(std::span<Disk* const> disks, bool repairs) {
  CheckReport report{std::vector<CheckReport::OfDisk>(disks.size()), {}};
  std::unique_ptr<Examination> first;
  for (std::size_t i = 0; i < disks.size(); ++i) {
    auto own = std::make_unique<Examination>(*disks[i], report.disks[i]);
    if (!own->is_readable()) continue;
    own->check_blocks(repairs ? disks : std::span<Disk* const>{});
    if (first) {
      own->compare_with(*first, report.differences);
    } else {
      first = std::move(own);
    }
  }
  return report;
}

}  // namespace pippin::fs
