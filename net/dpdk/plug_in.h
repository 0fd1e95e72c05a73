#pragma once

#include "net/stack/device.h"

// All that calls DPDK is a shared object of its own, so that a program loads DPDK's libraries only
// if it opens a device. The library carries that plug-in as data: a program has no other file to
// ship, and cannot meet the plug-in of another release.

/// The plug-in's one entry point, which does the work of `open_device`. The caller owns the result.
/// The plug-in has its own copy of the error category, so the caller must remake what it throws.
extern "C" [[gnu::visibility("default")]] pippin::net::stack::Device* pippin_open_dpdk_device(
    const pippin::net::stack::Settings& settings, std::span<const unsigned> nodes);
