#include "kv/index/index.h"

#include <array>

#include "base/text.h"
#include "kv/index/hash_index.h"

namespace pippin::kv {
namespace {

constexpr std::array kIndexKinds{
    IndexKind{"hash", open_hash_index},
};

}  // namespace

const IndexKind& IndexKind::named(std::string_view name) {
  std::string known;
  for (const IndexKind& kind : kIndexKinds) {
    if (kind.name == to_lower(trim(name))) return kind;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", kind.name);
  }
  fail(Errc::kInvalidArgument, "there is no index {}; choose from: {}", quote(name), known);
}

}  // namespace pippin::kv
