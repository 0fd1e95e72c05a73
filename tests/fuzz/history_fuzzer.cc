// Any text is either refused as bad input, or is a history that gets a verdict.

#include <cstdlib>

#include <pippin/error.h>

#include "testing/history/checker.h"
#include "testing/history/formats.h"

using pippin::check::Deadline;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    const pippin::check::History history = pippin::check::parse_history({data, size}, "input");
    const Deadline deadline = Deadline::clock::now() + std::chrono::seconds{1};
    if (describe(examine(history, deadline), history).empty()) std::abort();
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kInvalidArgument) throw;
  }
  return 0;
}
