#include "kv/sync/policy.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace pippin::kv {
namespace {

struct PolicyKind {
  std::string_view name;
  PolicyChoice::Open open;
  bool combines_and_absorbs = false;
  bool can_back_off = false;
};

constexpr std::array kPolicyKinds{
    PolicyKind{.name = "auto", .open = open_cider, .combines_and_absorbs = true},
    PolicyKind{.name = "cider", .open = open_cider},
    PolicyKind{.name = "optimistic", .open = open_optimistic, .can_back_off = true},
};

[[noreturn]] void reject(std::string_view text) {
  std::string known;
  for (const PolicyKind& kind : kPolicyKinds) known += fmt::format("{}, ", kind.name);
  fail(Errc::kInvalidArgument,
       "there is no policy {}; choose from {}adding +combine to any, or +backoff to optimistic",
       quote(text), known);
}

}  // namespace

PolicyChoice PolicyChoice::parse(std::string_view text) {
  const std::string lowered = to_lower(text);
  const std::vector<std::string_view> words = split(lowered, '+');
  const auto* const kind = std::ranges::find(kPolicyKinds, trim(words.front()), &PolicyKind::name);
  if (kind == kPolicyKinds.end()) reject(text);

  PolicyChoice choice{.name = std::string{kind->name}, .open = kind->open};
  for (const std::string_view word : std::span{words}.subspan(1)) {
    if (trim(word) == "combine") {
      choice.combine = true;
    } else if (trim(word) == "backoff" && kind->can_back_off) {
      choice.backoff = true;
    } else {
      reject(text);
    }
  }
  if (choice.combine) choice.name += "+combine";
  if (choice.backoff) choice.name += "+backoff";
  if (kind->combines_and_absorbs) choice.combine = choice.absorb = true;
  return choice;
}

}  // namespace pippin::kv
