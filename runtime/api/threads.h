#pragma once

#include "runtime/runtime.h"

namespace pippin::runtime {

/// Gives each core of a launched runtime a thread, placed as `options` say, and monitors them until
/// the runtime has finished.
void run_on_threads(Runtime& runtime, const Options& options);

}  // namespace pippin::runtime
