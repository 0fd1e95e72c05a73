#pragma once

#include "net/stack/device.h"

// All code that calls DPDK is in a separate shared object, so that a program loads DPDK's libraries
// only if it opens a device. The library embeds that plug-in as data, so a program has no extra
// file to ship, and cannot load the plug-in of another release.

/// The plug-in's only entry point, which does the work of `open_device`. The caller owns the
/// result. The plug-in has its own copy of the error category, so the caller must catch an `Error`
/// and construct it anew.
extern "C" [[gnu::visibility("default")]] pippin::net::stack::Device* pippin_open_dpdk_device(
    const pippin::net::stack::Settings& settings, std::span<const unsigned> nodes);
