#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/text.h"

namespace pippin {

/// All the kinds of index, or of policy, that a program has. `Kind` has a `name`, and its
/// `built_in()` lists the kinds that come with Pippin.
template <class Kind>
class Registry {
 public:
  /// To register another kind, define a constant of this type in any source file that is linked.
  struct Entry {
    explicit Entry(Kind kind) noexcept {
      require(find(kind.name) == nullptr, "two indexes or two policies have the same name");
      kinds().push_back(kind);
    }
  };

  static const std::vector<Kind>& all() { return kinds(); }

  /// Returns null if no kind has that name. Ignores letter case and surrounding space.
  static const Kind* find(std::string_view name) {
    const auto kind = std::ranges::find(kinds(), to_lower(trim(name)), &Kind::name);
    return kind != kinds().end() ? &*kind : nullptr;
  }

  /// All the names, separated by commas, for a message.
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

}  // namespace pippin
