#pragma once

#include "kv/txn/locker.h"

namespace pippin::kv {

class Backend;

/// A key, and a state that it has had.
struct KeyState {
  std::string_view key;
  Locker::Seen* seen;
};

/// Reads the keys as they all were at one moment of the call, without holding any of them, and
/// although transactions keep changing them: see `CommitStamps`.
///
/// Each `seen` must start as any earlier result of `Locker::look`, and may be replaced by a later
/// state. Returns whether those are of one moment. They are not, for example, if a write outside a
/// transaction has changed a key during the call. Parks.
bool read_consistently(Backend& backend, Locker& locker, std::span<const KeyState> keys);

}  // namespace pippin::kv
