#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <pippin/kv/keys.h>

namespace pippin::kv {

/// How many keys one transaction may read or write.
inline constexpr std::size_t kMaxTransactionKeys = 10'000;

class TransactionAttempt;

/// The handle through which the function given to `Store::transact` reads and writes. A transaction
/// sees its own writes, and others see none of them before it commits. The handle is valid until
/// that function returns, for one fiber of that core at a time.
class Transaction {
 public:
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  /// Parks, unless the transaction has already read or written the key.
  std::optional<std::string> get(std::string_view key);

  /// Reads several keys in shared round trips, so that `get` need not park for them.
  void fetch(const Keys& keys);

  /// Each copies its arguments for the commit, and does not park.
  void put(std::string_view key, std::string_view value, Ttl ttl = {});
  void erase(std::string_view key);

 private:
  friend TransactionAttempt;

  explicit Transaction(TransactionAttempt& attempt) : attempt_{attempt} {}

  TransactionAttempt& attempt_;
};

}  // namespace pippin::kv
