#include <pippin/kv/remote.h>

#include "base/fail.h"
#include "kv/store/remote_methods.h"

namespace pippin::kv {
namespace {

/// Calls a method that writes. To a store's caller, `kConnectionLost` and `kTimedOut` promise that
/// nothing has changed. The server may have made the write, so both become `kOutcomeUnknown`.
template <class Request, class Response>
Response write(const rpc::Client& client, const rpc::Method<Request, Response>& method,
               const Request& request) {
  try {
    return *client.call(method, request);
  } catch (const rpc::RemoteError&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != Errc::kConnectionLost && error.code() != Errc::kTimedOut) throw;
    fail(Errc::kOutcomeUnknown, "{}", error.what());
  }
}

}  // namespace

Remote Remote::connect(std::string_view url, const rpc::ClientOptions& options) {
  return Remote{rpc::Client::connect(url, options)};
}

std::optional<std::string> Remote::get(std::string_view key) const {
  std::optional<Item> item = get_item(key);
  return item ? std::optional{std::move(item->value)} : std::nullopt;
}

bool Remote::get(std::string_view key, std::string& value) const {
  const auto answer = client_.call(remote::get_method<std::string_view>(), {key});
  if (answer->version != kAbsent) value = answer->value;
  return answer->version != kAbsent;
}

std::optional<Item> Remote::get_item(std::string_view key) const {
  const auto answer = client_.call(remote::get_method<std::string_view>(), {key});
  if (answer->version == kAbsent) return std::nullopt;
  return Item{std::string{answer->value}, answer->version, remote::from_wire(answer->ttl)};
}

void Remote::put(std::string_view key, std::string_view value, Ttl ttl) const {
  write(client_, remote::kPut, {key, value, remote::to_wire(ttl)});
}

bool Remote::update(std::string_view key, std::string_view value, Ttl ttl) const {
  return write(client_, remote::kUpdate, {key, value, remote::to_wire(ttl)});
}

bool Remote::insert(std::string_view key, std::string_view value, Ttl ttl) const {
  return write(client_, remote::kInsert, {key, value, remote::to_wire(ttl)});
}

bool Remote::compare_and_set(std::string_view key, std::uint64_t version, std::string_view value,
                             Ttl ttl) const {
  return write(client_, remote::kCompareAndSet, {key, value, remote::to_wire(ttl), version});
}

std::int64_t Remote::add(std::string_view key, std::int64_t amount) const {
  return write(client_, remote::kAdd, {key, amount});
}

bool Remote::expire(std::string_view key, Ttl ttl) const {
  return write(client_, remote::kExpire, {key, {}, remote::to_wire(ttl)});
}

bool Remote::erase(std::string_view key) const { return write(client_, remote::kErase, {key}); }

}  // namespace pippin::kv
