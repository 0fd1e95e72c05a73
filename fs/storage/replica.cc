#include "fs/storage/replica.h"

#include <pippin/runtime/runtime.h>
#include <pippin/size.h>

#include "fs/rules.h"

namespace pippin::fs {
namespace {

Label label_for(Disk& disk, const Replica::Format& format) {
  const std::optional<Label> found = Label::read(disk);
  if (!found && Journal{disk, 0}.exists())
    fail(Errc::kCorrupt, "{} has lost its label, at byte 0",
         quote(disk.path_of(Disk::File::kBlocks)));
  if (found && found->is_formatted != 0) {
    if (format.size == 0 || format.size / kBlockSize == found->blocks) return *found;
    fail(Errc::kInvalidArgument, "the file system was created with --size {}; give that, or none",
         format_size(found->blocks * kBlockSize));
  }
  return {.blocks = Label::blocks_for(format.size, disk),
          .file_system = format.file_system != 0 ? format.file_system : random_word() | 1,
          .replica = random_word(),
          .is_partial = format.file_system != 0 ? std::uint16_t{1} : std::uint16_t{0}};
}

}  // namespace

Replica::Replica(Disk& disk, Format format, runtime::StageFigures& figures)
    : disk_{disk},
      label_{label_for(disk, format)},
      pipeline_{figures,
                {{"decompress",
                  [](Item& item) {
                    if (!item.payload->is_unpacked())
                      runtime::offload([&] { item.payload->unpack(); });
                  },
                  4},
                 {"publish", [this](Item& item) { item.payload->write_to(disk_); }, 4},
                 {"journal", [this](Item& item) { gather(item); }},
                 {"flush", [this](Item&) { commit(); }}}} {
  if (label_.is_formatted == 0) {
    format_disk();
  } else {
    has_crashed_ = label_.was_closed == 0;
    journal_.recover(
        [this](std::string_view bytes) {
          state_.load(bytes);
          checkpoint_size_ = bytes.size();
        },
        [this](std::string_view record) { state_.replay(record); });
    journal_end_ = journal_.used_bytes();
  }
  state_.drop_orphans();
  label_.is_formatted = 1;
  label_.was_closed = 0;
  label_.write(disk_);
}

void Replica::format_disk() {
  disk_.allocate(Disk::File::kBlocks, label_.blocks * kBlockSize);
  label_.write(disk_);
  for (const Disk::File file : {Disk::File::kJournal0, Disk::File::kJournal1})
    disk_.allocate(file, label_.journal_size());
  const Credentials maker = own_credentials();
  const std::int64_t now =
      Timestamp{sched::Scheduler::here().calendar_time()}.time_since_epoch().count();
  const Attributes root{
      S_IFDIR | 0755, 2, maker.user, maker.group, kBlockSize, now, now, now, kRoot, random_word()};
  state_.replace({{kRoot, root, {}}}, {}, {});
  save();
}

void Replica::discard(Disk& disk) {
  Label label = Label::read(disk).value();
  label.is_formatted = 0;
  label.write(disk);
}

std::string Replica::checkpoint() {
  std::string bytes = state_.checkpoint();
  checkpoint_size_ = bytes.size();
  journal_end_ = bytes.size() + bytes.size() / 512 + 4 * Journal::room_for(0);
  return bytes;
}

Replica::Ticket Replica::enter(const Record& record, std::shared_ptr<Payload> payload) {
  Item item{payload ? std::move(payload) : std::make_shared<Payload>(), state_.apply(record)};
  if (item.journal_record.empty()) return pipeline_.last();
  journal_end_ += Journal::room_for(item.journal_record.size());
  // The limit bounds the time that recovery takes, and leaves space for the frame that closes the
  // journal.
  const std::uint64_t limit =
      std::min(label_.journal_size() - Journal::room_for(0), 3 * checkpoint_size_ + 64 * kMiB);
  if (journal_end_ > limit) {
    item.journal_record.clear();
    item.checkpoint = checkpoint();
  }
  return pipeline_.push(std::move(item));
}

void Replica::gather(Item& item) {
  if (item.checkpoint || groups_.empty()) groups_.push_back({std::move(item.checkpoint)});
  groups_.back().has_blocks |= item.payload->size() != 0;
  if (!item.journal_record.empty()) Journal::add(groups_.back().frames, item.journal_record);
}

// Group commit: takes all items that have been gathered so far, so that records share their
// flushes.
void Replica::commit() {
  for (const Group& group : std::exchange(groups_, {})) {
    if (group.has_blocks || group.checkpoint) disk_.flush(Disk::File::kBlocks);
    if (group.checkpoint) journal_.write_checkpoint(*group.checkpoint);
    journal_.write(group.frames);
  }
}

std::vector<std::string> read_blocks(Disk& disk, std::span<const FileBlock> blocks) {
  std::vector<std::string> found(blocks.size());
  std::string run;
  for (std::size_t first = 0, end = 0; first != blocks.size(); first = end) {
    const std::uint64_t start = blocks[first].placed.block.number;
    while (end != blocks.size() && blocks[end].placed.block.number == start + (end - first)) ++end;
    run.resize((end - first) * kBlockSize);
    disk.read(Disk::File::kBlocks, start * kBlockSize, std::as_writable_bytes(std::span{run}));
    for (std::size_t i = first; i != end; ++i) {
      const Block& block = blocks[i].placed.block;
      const std::string_view bytes =
          std::string_view{run}.substr((i - first) * kBlockSize, block.stored);
      if (block.is(bytes)) found[i] = bytes;
    }
  }
  return found;
}

// The repair cannot overwrite new data: a record that reuses the block enters the pipeline later,
// and so waits for this write.
bool Replica::repair(const FileBlock& block, std::string_view bytes) {
  const Inode* const file = state_.find(block.inode);
  if (file == nullptr || file->block(block.placed.index) != block.placed.block) return false;
  const auto payload = std::make_shared<Payload>();
  payload->add(block.placed.block.number, bytes);
  pipeline_.push({payload});
  return true;
}

void Replica::change_label(FunctionRef<void(Label&)> change) {
  Label changed = label_;
  change(changed);
  if (as_text(bytes_of(changed)) == as_text(bytes_of(label_))) return;
  changed.write(disk_);
  label_ = changed;
}

void Replica::mark_shared(bool is_shared) {
  change_label([is_shared](Label& label) {
    if (label.is_shared != 0 && !is_shared) label.file_system = random_word() | 1;
    label.is_shared = is_shared ? 1 : 0;
  });
}

void Replica::mark_chain_version(std::uint64_t chain_version) {
  change_label([chain_version](Label& label) {
    if (label.is_shared != 0) label.chain_version = chain_version;
    label.has_diverged = 0;
  });
}

void Replica::mark_diverged() {
  change_label([](Label& label) { label.has_diverged = 1; });
}

void Replica::mark_partial(bool is_partial) {
  change_label([is_partial](Label& label) { label.is_partial = is_partial ? 1 : 0; });
}

void Replica::write(Payload blocks) {
  await(pipeline_.push({std::make_shared<Payload>(std::move(blocks))}));
}

void Replica::save() { await(pipeline_.push({std::make_shared<Payload>(), {}, checkpoint()})); }

void Replica::close() {
  drain();
  if (journal_end_ + Journal::room_for(0) > label_.journal_size()) save();
  journal_.close();
  label_.was_closed = 1;
  label_.write(disk_);
}

}  // namespace pippin::fs
