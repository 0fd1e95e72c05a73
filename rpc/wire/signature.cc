#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include <pippin/rpc/wire/exchange.h>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/fork_guard.h"

namespace pippin::rpc::wire {
namespace {

void check_method_name(std::string_view name) {
  constexpr std::size_t kLongest = 128;
  const bool plain = std::ranges::all_of(name, [](unsigned char letter) {
    return (letter < 128 && std::isalnum(letter) != 0) ||
           std::string_view{"._-/"}.find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (plain && !name.empty() && name.size() <= kLongest) return;
  fail(Errc::kInvalidArgument,
       "{} cannot name a method; write 1 to {} letters, digits, and any of ._-/", quote(name),
       kLongest);
}

}  // namespace

const Signature& Signature::of(std::string_view name, std::string request, std::string response) {
  constexpr std::size_t kMostMethods = 100'000;
  using Key = std::tuple<std::string, std::string, std::string>;
  auto& known = once([] { return std::map<Key, Signature>{}; });
  static std::mutex mutex;

  check_method_name(name);
  const Key key{name, request, response};
  const ProcessLock lock{mutex};
  if (known.size() == kMostMethods && !known.contains(key)) {
    fail(Errc::kFull, "a process has at most {} methods; put what varies in the request instead",
         kMostMethods);
  }
  Signature fresh{std::string{name}, std::move(request), std::move(response), known.size()};
  return known.try_emplace(key, std::move(fresh)).first->second;
}

}  // namespace pippin::rpc::wire
