#pragma once

#include <string>
#include <string_view>

#include <pippin/error.h>
#include <pippin/rpc/serialize.h>
#include <pippin/rpc/wire/exchange.h>

namespace pippin::rpc {

/// An empty request or response.
struct Nothing {};

/// What a client and a server agree on. Declare it once, for both:
///
///     inline const rpc::Method<Question, Answer> kAsk{"oracle.ask"};
template <class Request, class Response = Nothing>
class Method {
 public:
  /// A name has 1 to 128 letters, digits, and any of `._-/`. Throws `Errc::kInvalidArgument` for
  /// any other name. Needs no runtime.
  explicit Method(std::string_view name)
      : signature_{&wire::Signature::of(name, fingerprint<Request>(), fingerprint<Response>())} {}

  const std::string& name() const { return signature_->name; }

 private:
  friend class Client;
  friend class Handlers;

  const wire::Signature* signature_;
};

/// What a handler threw. An `Error` keeps its code; any other exception has `Errc::kFailed`.
class RemoteError : public Error {
 public:
  using Error::Error;
};

}  // namespace pippin::rpc
