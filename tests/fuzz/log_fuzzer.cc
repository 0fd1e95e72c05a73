// Any bytes are refused as a client's log, and as the entries of a chunk; or leave a state that can
// be saved and loaded.

#include <cstdlib>

#include "fs/log.h"
#include "fs/storage/state.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace pippin::fs;  // NOLINT(google-build-using-namespace)
  try {
    parse_log({data, size}, 0);
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kCorrupt) throw;
  }
  State state{64};
  state.replace({{kRoot, {.mode = S_IFDIR | 0777, .links = 2, .parent = kRoot}, {}}}, {}, {});
  state.apply({7, 0, Admit{}});
  state.apply({7, 9, Lend{{{kRoot, true}}}});
  state.apply({7, 0, Allotment{{{1, 60}}, 100'000}});
  try {
    state.apply({7, 5, Publish{0, 100, {data, size}}});
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kDenied || state.inodes().size() != 1) throw;
  }
  state.apply({7, 0, Dismiss{}});
  State again{64};
  again.load(state.checkpoint());
  again.drop_orphans();
  if (again.free_blocks() != state.free_blocks() || again.weight() != state.weight()) std::abort();
  return 0;
}
