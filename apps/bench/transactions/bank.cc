#include <fmt/format.h>

#include "apps/bench/rows.h"

namespace pippin::bench {
namespace {

/// Transfers between two random accounts, beside audits that read up to 30 accounts at once.
class Bank final : public Database {
 public:
  explicit Bank(std::uint32_t accounts) {
    for (std::uint32_t i = 0; i < accounts; ++i) accounts_.push_back(fmt::format("account{}", i));
  }

  std::uint64_t size_in_bytes() const override { return accounts_.size() * 128; }

  void load(const kv::Store& store) override {
    for (const std::string& account : accounts_) store.put(account, "0");
  }

  void check(const kv::Store& store) const override {
    std::int64_t sum = 0;
    for (const std::string& account : accounts_) sum += std::stol(store.get(account).value());
    check_sum(sum);
  }

  void transact(const kv::Store& store, std::uint32_t /*client*/, Random& random) override {
    random.below(5) == 0 ? audit(store, random) : transfer(store, random);
  }

 private:
  static constexpr std::size_t kMostAudited = 30;

  static std::int64_t balance(kv::Transaction& transaction, const std::string& account) {
    return std::stol(transaction.get(account).value());
  }

  static void check_sum(std::int64_t sum) {
    if (sum != 0) fail(Errc::kCorrupt, "the accounts add up to {} instead of 0", sum);
  }

  void transfer(const kv::Store& store, Random& random) const {
    const std::size_t first = random.below(accounts_.size());
    const std::string& from = accounts_[first];
    const std::string& to =
        accounts_[(first + 1 + random.below(accounts_.size() - 1)) % accounts_.size()];
    store.transact({from, to}, [&](kv::Transaction& transaction) {
      transaction.put(from, std::to_string(balance(transaction, from) - 1));
      transaction.put(to, std::to_string(balance(transaction, to) + 1));
    });
  }

  void audit(const kv::Store& store, Random& random) const {
    const std::size_t count = std::min(accounts_.size(), kMostAudited);
    const auto audited =
        std::span{accounts_}.subspan(random.below(accounts_.size() - count + 1), count);
    const std::int64_t sum = store.transact([&](kv::Transaction& transaction) {
      transaction.fetch(audited);
      std::int64_t total = 0;
      for (const std::string& account : audited) total += balance(transaction, account);
      return total;
    });
    if (count == accounts_.size()) check_sum(sum);
  }

  std::vector<std::string> accounts_;
};

}  // namespace

std::unique_ptr<Database> make_bank(std::uint32_t accounts) {
  return std::make_unique<Bank>(accounts);
}

}  // namespace pippin::bench
