#include "rpc/regions.h"

#include <atomic>
#include <map>
#include <mutex>

#include <pippin/rpc/buffer.h>

#include "base/fork_guard.h"

namespace pippin::rpc {
namespace {

struct RegionList {
  static RegionList& of_process() {
    return once([] { return RegionList{}; });
  }

  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<const Mapping>> regions;
  std::atomic<std::uint64_t> version = 1;
};

}  // namespace

MutableBytes make_region(std::size_t size) {
  auto region = std::make_shared<const Mapping>(Mapping::of_small_pages(size));
  const MutableBytes bytes = region->bytes();
  RegionList& list = RegionList::of_process();
  const ProcessLock lock{list.mutex};
  list.regions.emplace(bytes.data(), std::move(region));
  ++list.version;
  return bytes;
}

void free_region(const std::byte* start) noexcept {
  RegionList& list = RegionList::of_process();
  std::unique_lock lock{list.mutex};
  const auto region = list.regions.extract(start);
  ++list.version;
  lock.unlock();  // Unlock before `region` is destroyed, because unmapping is slow.
}

std::uint64_t regions_version() { return RegionList::of_process().version; }

std::vector<std::shared_ptr<const Mapping>> all_regions() {
  RegionList& list = RegionList::of_process();
  std::vector<std::shared_ptr<const Mapping>> regions;
  const ProcessLock lock{list.mutex};
  regions.reserve(list.regions.size());
  for (const auto& [start, region] : list.regions) regions.push_back(region);
  return regions;
}

Buffer::Buffer(std::size_t size) : bytes_{size != 0 ? make_region(size) : MutableBytes{}} {}

Buffer::~Buffer() {
  if (!bytes_.empty()) free_region(bytes_.data());
}

}  // namespace pippin::rpc
