#include "kv/sync/policy.h"

namespace pippin::kv {
namespace {

[[noreturn]] void reject(std::string_view text) {
  std::string own_options;
  for (const PolicyKind& kind : Policies::all()) {
    if (!kind.own_option.empty())
      own_options += fmt::format("; +{} to {}", kind.own_option, kind.name);
  }
  fail(Errc::kInvalidArgument,
       "there is no policy {}; choose from {}, adding +combine or +absorb to any{}", quote(text),
       Policies::names(), own_options);
}

}  // namespace

std::vector<PolicyKind> PolicyKind::built_in() {
  return {{.name = "optimistic", .open = open_optimistic, .own_option = "backoff"},
          {.name = "spin", .open = open_spin},
          {.name = "mcs", .open = open_mcs},
          {.name = "cider", .open = open_cider, .own_option = "always"},
          {.name = "auto", .open = open_cider, .combines_and_absorbs = true}};
}

PolicyChoice PolicyChoice::parse(std::string_view text) {
  const std::string lowered = to_lower(text);
  const std::vector<std::string_view> words = split(lowered, '+');
  const PolicyKind* const kind = Policies::find(words.front());
  if (kind == nullptr) reject(text);

  PolicyChoice choice{.name = std::string{kind->name}, .open = kind->open};
  for (const std::string_view word : std::span{words}.subspan(1)) {
    if (trim(word) == "combine") {
      choice.combine = true;
    } else if (trim(word) == "absorb") {
      choice.absorb = true;
    } else if (trim(word) == kind->own_option && !kind->own_option.empty()) {
      choice.has_own_option = true;
    } else {
      reject(text);
    }
  }
  if (choice.combine) choice.name += "+combine";
  if (choice.absorb) choice.name += "+absorb";
  if (choice.has_own_option) choice.name += fmt::format("+{}", kind->own_option);
  if (kind->combines_and_absorbs) choice.combine = choice.absorb = true;
  return choice;
}

}  // namespace pippin::kv
