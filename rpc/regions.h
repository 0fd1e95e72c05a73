#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/mapping.h"

// Regions are the process's memory that an RDMA device may register: whole pages that hold nothing
// else. A registration shares ownership of its region, so the region is never unmapped while the
// device can use it.
namespace pippin::rpc {

MutableBytes make_region(std::size_t size);
void free_region(const std::byte* start) noexcept;

/// Changes whenever `all_regions` does.
std::uint64_t regions_version();

std::vector<std::shared_ptr<const Mapping>> all_regions();

}  // namespace pippin::rpc
