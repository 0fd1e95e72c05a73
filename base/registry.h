#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/text.h"

namespace pippin::kv {

/// Every index, or every policy, that a program has. `Kind` has a `name`, and lists those that come
/// with Pippin in `built_in()`.
template <class Kind>
class Registry {
 public:
  /// A constant of this type, in any source that is linked, adds one more.
  struct Entry {
    explicit Entry(Kind kind) noexcept {
      require(find(kind.name) == nullptr, "two indexes or two policies have the same name");
      kinds().push_back(kind);
    }
  };

  static const std::vector<Kind>& all() { return kinds(); }

  /// Null if there is none. Letter case and surrounding space do not count.
  static const Kind* find(std::string_view name) {
    const auto kind = std::ranges::find(kinds(), to_lower(trim(name)), &Kind::name);
    return kind != kinds().end() ? &*kind : nullptr;
  }

  /// For a message.
  static std::string names() {
    std::string text;
    for (const Kind& kind : kinds()) add_with_comma(text, kind.name);
    return text;
  }

 private:
  static std::vector<Kind>& kinds() {
    return once([] { return Kind::built_in(); });
  }
};

}  // namespace pippin::kv
