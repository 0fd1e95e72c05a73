#pragma once

#include <pippin/kv/store.h>
#include <pippin/rpc/method.h>

// The RPC methods between `Remote` and `pippin serve --rpc`. Each method's name includes the
// version of the protocol.
#include "base/fork_guard.h"

namespace pippin::kv::remote {

using Milliseconds = std::optional<std::int64_t>;

inline Milliseconds to_wire(Ttl ttl) { return ttl ? Milliseconds{ttl->count()} : std::nullopt; }
inline Ttl from_wire(Milliseconds ttl) {
  return ttl ? Ttl{std::chrono::milliseconds{*ttl}} : Ttl{};
}

struct Question {
  std::string_view key;
};

template <class Text>
struct Answer {
  std::uint64_t version = kAbsent;
  Milliseconds ttl{};
  Text value{};
};

struct Change {
  std::string_view key;
  std::string_view value{};
  Milliseconds ttl{};
  std::uint64_t version = kAbsent;
};

struct Addition {
  std::string_view key;
  std::int64_t amount = 0;
};

/// `Text` is an owning string on the server, and a view of the response on the client.
template <class Text>
const rpc::Method<Question, Answer<Text>>& get_method() {
  return once([] { return rpc::Method<Question, Answer<Text>>{"pippin.kv.1/get"}; });
}

inline const rpc::Method<Change, bool> kPut{"pippin.kv.1/put"};
inline const rpc::Method<Change, bool> kUpdate{"pippin.kv.1/update"};
inline const rpc::Method<Change, bool> kInsert{"pippin.kv.1/insert"};
inline const rpc::Method<Change, bool> kCompareAndSet{"pippin.kv.1/compare_and_set"};
inline const rpc::Method<Change, bool> kExpire{"pippin.kv.1/expire"};
inline const rpc::Method<Change, bool> kErase{"pippin.kv.1/erase"};
inline const rpc::Method<Addition, std::int64_t> kAdd{"pippin.kv.1/add"};

}  // namespace pippin::kv::remote
