#include "testing/sim/disk.h"

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "rdma/node/image.h"

namespace pippin::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kCurrentImage = "image";

}  // namespace

class Disk::Folder final : public kv::SnapshotFolder {
 public:
  explicit Folder(Disk& disk) : disk_{disk}, power_cuts_{disk.power_cuts_} {}

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    names.reserve(disk_.files_.size());
    for (const auto& [name, file] : disk_.files_) names.push_back(name);
    return names;
  }

  std::unique_ptr<Writer> create(const std::string& name) override {
    return std::make_unique<Draft>(*this, name);
  }

  std::unique_ptr<Reader> open(const std::string& name) override {
    const auto file = disk_.files_.find(name);
    if (file == disk_.files_.end())
      fail(Errc::kNotFound, "the simulated disk has no file {}", name);
    return std::make_unique<OpenFile>(file->second);
  }

  void remove(const std::string& name) override {
    take_time();
    disk_.files_.erase(name);
  }

 private:
  class Draft final : public Writer {
   public:
    Draft(Folder& folder, std::string name) : folder_{folder}, name_{std::move(name)} {}

    void add(std::string_view block) override { file_.blocks.emplace_back(block); }

    void commit() override {
      folder_.take_time();
      // A cluster member writes the checkpoint file for a clean stop only at its next start, so
      // that file holds the state from the time of the stop.
      const bool is_of_a_stop = name_.back() % 2 != 0 && name_.find('.') != std::string::npos;
      if (is_of_a_stop) file_.state_from = folder_.disk_.saved_at_;
      folder_.disk_.files_[name_] = std::make_shared<const File>(std::move(file_));
    }

   private:
    Folder& folder_;
    std::string name_;
    File file_{Clock::now(), {}};
  };

  class OpenFile final : public Reader {
   public:
    explicit OpenFile(std::shared_ptr<const File> file) : file_{std::move(file)} {}

    std::uint64_t version() const override { return kKind.version; }
    std::string_view next() override {
      return next_ != file_->blocks.size() ? file_->blocks[next_++] : std::string_view{};
    }
    [[noreturn]] void reject(std::string_view fault) const override {
      fail(Errc::kCorrupt, "a simulated file {}", fault);
    }

   private:
    std::shared_ptr<const File> file_;
    std::size_t next_ = 0;
  };

  void take_time() const {
    sleep_for(1us * static_cast<int>(random_word() % 30'000));
    if (power_cuts_ != disk_.power_cuts_)
      fail(Errc::kUnavailable, "the simulation has cut the power");
  }

  Disk& disk_;
  unsigned power_cuts_;
};

std::unique_ptr<kv::SnapshotFolder> Disk::open() { return std::make_unique<Folder>(*this); }

rdma::NodeStart Disk::load(rdma::sim::MemoryNode& node) {
  using Image = rdma::NodeStart::Image;
  const bool is_current = files_.contains(kCurrentImage);
  const auto image = files_.find(is_current ? kCurrentImage : rdma::kOldImageFile);
  const bool loads =
      image != files_.end() && (is_current || !files_.contains(rdma::kCheckpointFile));
  if (loads) {
    node.node_state().restore(image->second->blocks[0], is_current);
    std::memcpy(node.region().data(), image->second->blocks[1].data(), node.region().size());
  }
  return {!loads       ? Image::kNone
          : is_current ? Image::kCurrent
                       : Image::kStale,
          saved_at_by_node_, std::exchange(has_run_, true) && !is_current, id_};
}

void Disk::begin_run() {
  auto image = files_.extract(std::string{kCurrentImage});
  if (!image) return;
  files_.erase(std::string{rdma::kCheckpointFile});
  files_[std::string{rdma::kOldImageFile}] = image.mapped();
}

void Disk::save(rdma::sim::MemoryNode& node) {
  saved_at_ = Clock::now();
  saved_at_by_node_ = node.simulation().calendar_time().time_since_epoch() + node.clock_error;
  files_[std::string{kCurrentImage}] = std::make_shared<const File>(
      File{saved_at_, {node.node_state().saved(), std::string{as_text(node.region())}}});
  for (const std::string_view outdated : {rdma::kOldImageFile, rdma::kCheckpointFile})
    files_.erase(std::string{outdated});
}

Time Disk::oldest_state() const {
  Time oldest = sched::kNever;
  for (const auto& [name, file] : files_) oldest = std::min(oldest, file->state_from);
  return oldest;
}

}  // namespace pippin::sim
