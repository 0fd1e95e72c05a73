#include "rpc/offer.h"

#include "base/fail.h"

namespace pippin::rpc {

void Handlers::add(const Signature& method, Serve serve) {
  constexpr std::size_t kMostMethods = 10'000;
  for (const auto& [known, handler] : methods_) {
    if (known->name != method.name) continue;
    fail(Errc::kInvalidArgument, "the method {} has a handler already; give this one another name",
         method.name);
  }
  if (methods_.size() == kMostMethods) {
    fail(Errc::kInvalidArgument, "a server offers at most {} methods", kMostMethods);
  }
  methods_.emplace_back(&method, std::move(serve));
}

Offer::Offer(Handlers handlers, ServerOptions options)
    : handlers_{std::move(handlers)}, options_{std::move(options)} {
  if (options_.max_calls == 0 || options_.max_calls > kMostCalls) {
    fail(Errc::kInvalidArgument, "a max_calls of {} is out of range; give 1 to {}",
         options_.max_calls, kMostCalls);
  }
  if (options_.max_connections == 0) {
    fail(Errc::kInvalidArgument, "a max_connections of 0 would admit nobody; give 1 or more");
  }
  directory_.max_calls = options_.max_calls;
  for (const auto& [method, handler] : handlers_.methods_) {
    directory_.methods.push_back({method->name, method->request, method->response});
  }
}

}  // namespace pippin::rpc
