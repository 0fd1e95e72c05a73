#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <pippin/kv/store.h>
#include <pippin/rpc/client.h>

namespace pippin::kv {

/// The store of a `pippin serve --rpc`, reached by RPC instead of RDMA verbs. Each operation means
/// the same as on a `Store`. A `Remote` is a handle that every core of its runtime may use or copy.
/// Each call parks, and throws as `rpc::Client::call` does; but a write that loses its connection
/// or times out throws `Errc::kOutcomeUnknown`.
class Remote {
 public:
  /// Takes the URLs of `rpc::Client::connect`.
  static Remote connect(std::string_view url, const rpc::ClientOptions& options = {});

  std::optional<std::string> get(std::string_view key) const;
  bool get(std::string_view key, std::string& value) const;
  std::optional<Item> get_item(std::string_view key) const;

  void put(std::string_view key, std::string_view value, Ttl ttl = {}) const;
  bool update(std::string_view key, std::string_view value, Ttl ttl = {}) const;
  bool insert(std::string_view key, std::string_view value, Ttl ttl = {}) const;
  bool compare_and_set(std::string_view key, std::uint64_t version, std::string_view value,
                       Ttl ttl = {}) const;
  std::int64_t add(std::string_view key, std::int64_t amount) const;
  bool expire(std::string_view key, Ttl ttl) const;
  bool erase(std::string_view key) const;

 private:
  explicit Remote(const rpc::Client& client) : client_{client} {}

  rpc::Client client_;
};

}  // namespace pippin::kv
