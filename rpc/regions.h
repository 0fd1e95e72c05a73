#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/mapping.h"

// The process's memory that a device may register: whole pages that hold nothing else. A device
// that has registered a region shares it, so that it is not unmapped under the device.
namespace pippin::rpc {

MutableBytes make_region(std::size_t size);
void free_region(const std::byte* start) noexcept;

/// Changes whenever `all_regions` does.
std::uint64_t regions_version();

std::vector<std::shared_ptr<const Mapping>> all_regions();

}  // namespace pippin::rpc
