// TATP, the Telecom Application Transaction Processing benchmark: its four tables and seven
// transactions. Text that no transaction looks at is kept at its size, as zeros.

#include <atomic>

#include "apps/bench/rows.h"

namespace pippin::bench {
namespace {

class Tatp final : public Database {
 public:
  explicit Tatp(std::uint32_t subscribers) : subscribers_{subscribers} {}

  std::uint64_t size_in_bytes() const override { return std::uint64_t{subscribers_} * kKiB; }

  void load(const kv::Store& store) override {
    forwardings_ = 0;
    load_each(subscribers_, [&](std::uint32_t i, Random& random) {
      const std::uint32_t id = i + 1;
      store.put(RowKey{kSubscriber, 0, 0, id}.text(), value_of(Subscriber{}));
      store.put(number_of(id), value_of(id));
      for_some(random, 1, kTypes, [&](std::uint8_t type) {
        store.put(RowKey{kAccess, type, 0, id}.text(), "accessinfo");
      });
      for_some(random, 1, kTypes, [&](std::uint8_t type) {
        store.put(RowKey{kFacility, type, 0, id}.text(),
                  value_of(Facility{random.below(100) < 85, 0, {}}));
        for_some(random, 0, kStarts, [&](std::uint8_t start) {
          store.put(RowKey{kForwarding, type, 0, id, start}.text(),
                    value_of(forwarding_from(start, random)));
          ++forwardings_;
        });
      });
    });
  }

  void transact(const kv::Store& store, std::uint32_t /*client*/, Random& random) override {
    const std::uint32_t mask = subscribers_ <= 1'000'000    ? 0xffff
                               : subscribers_ <= 10'000'000 ? 0xf'ffff
                                                            : 0x1f'ffff;
    const Call call{store, random, skewed(random, mask, 1, subscribers_),
                    static_cast<std::uint8_t>(random.below(kTypes)),
                    between(random, 0, kStarts - 1)};
    const std::uint64_t percent = random.below(100);
    if (percent < 35) return void(row_in<Subscriber>(store.get(call.key(kSubscriber).text())));
    if (percent < 70) return void(store.get(call.key(kAccess).text()));
    if (percent < 80) return void(get_new_destinations(call));
    if (percent < 82) return update_subscriber_data(call);
    if (percent < 96) return update_location(call);
    percent < 98 ? insert_forwarding(call) : delete_forwarding(call);
  }

  void check(const kv::Store& store) const override {
    std::int64_t found = 0;
    for (kv::Cursor cursor = store.cursor(); cursor.next();) {
      if (cursor.key().size() != sizeof(RowKey)) continue;
      const RowKey key = RowKey::in(cursor.key());
      if (key.table != kForwarding) continue;
      ++found;
      row_in<Facility>(store.get(RowKey{kFacility, key.part, 0, key.id}.text()));
    }
    if (found == forwardings_) return;
    fail(Errc::kCorrupt, "TATP has {} call forwardings, and should have {}", found,
         forwardings_.load());
  }

 private:
  /// In a `RowKey`, `part` is the access type or facility type, and `line` is the start time: one
  /// of the three 8-hour periods of a day.
  enum Table : std::uint8_t { kSubscriber, kAccess, kFacility, kForwarding };
  static constexpr std::uint8_t kTypes = 4;
  static constexpr std::uint8_t kStarts = 3;
  static constexpr std::uint32_t kHoursPerStart = 8;

  struct Subscriber {
    std::uint32_t msc_location;
    std::uint32_t vlr_location;
    std::array<std::uint8_t, 30> flags;
    std::array<char, 15> number;
  };
  struct Facility {
    bool is_active;
    std::uint8_t data_a;
    std::array<char, 6> text;
  };
  struct Forwarding {
    std::uint8_t end_hour;
    std::array<char, 15> number;
  };

  /// The arguments of a transaction.
  struct Call {
    RowKey key(Table table) const {
      return {table, table == kSubscriber ? std::uint8_t{0} : type, 0, id,
              table == kForwarding ? start : 0};
    }

    /// Three of the transactions are given only the subscriber's number, which never changes.
    Call by_number() const {
      return {store, random, row_in<std::uint32_t>(store.get(number_of(id))), type, start};
    }

    const kv::Store& store;
    Random& random;
    std::uint32_t id;
    std::uint8_t type;
    std::uint32_t start;
  };

  static std::string number_of(std::uint32_t id) { return fmt::format("{:015}", id); }

  static Forwarding forwarding_from(std::uint32_t start, Random& random) {
    return {static_cast<std::uint8_t>(start * kHoursPerStart + between(random, 1, kHoursPerStart)),
            {}};
  }

  /// Calls `visit` for a random subset of the `count` choices, with at least `fewest` members.
  static void for_some(Random& random, std::uint32_t fewest, std::uint8_t count,
                       FunctionRef<void(std::uint8_t)> visit) {
    std::uint32_t wanted = between(random, fewest, count);
    for (std::uint8_t choice = 0; choice < count; ++choice) {
      if (random.below(count - choice) >= wanted) continue;
      --wanted;
      visit(choice);
    }
  }

  static int get_new_destinations(const Call& call) {
    const std::uint32_t end_hour = between(call.random, 1, kStarts * kHoursPerStart);
    std::vector<std::string> keys{call.key(kFacility).text()};
    for (std::uint32_t start = 0; start <= call.start; ++start)
      keys.push_back(RowKey{kForwarding, call.type, 0, call.id, start}.text());
    return call.store.transact([&](kv::Transaction& transaction) {
      transaction.fetch(keys);
      const std::optional<std::string> facility = transaction.get(keys[0]);
      int found = 0;
      for (std::size_t i = 1; facility && row_in<Facility>(facility).is_active && i < keys.size();
           ++i) {
        const std::optional<std::string> row = transaction.get(keys[i]);
        found += row && row_in<Forwarding>(row).end_hour > end_hour ? 1 : 0;
      }
      return found;
    });
  }

  static void update_subscriber_data(const Call& call) {
    const auto bits = static_cast<std::uint8_t>(call.random.next());
    const std::array keys{call.key(kSubscriber).text(), call.key(kFacility).text()};
    call.store.transact(keys, [&](kv::Transaction& transaction) {
      if (!transaction.get(keys[1])) return;
      change_row<Subscriber>(transaction, call.key(kSubscriber),
                             [&](Subscriber& row) { row.flags[0] = bits % 2; });
      change_row<Facility>(transaction, call.key(kFacility),
                           [&](Facility& row) { row.data_a = bits; });
    });
  }

  static void update_location(const Call& call) {
    const RowKey key = call.by_number().key(kSubscriber);
    const auto location = static_cast<std::uint32_t>(call.random.next());
    call.store.transact({key.text()}, [&](kv::Transaction& transaction) {
      change_row<Subscriber>(transaction, key,
                             [&](Subscriber& row) { row.vlr_location = location; });
    });
  }

  void insert_forwarding(const Call& given) {
    const Call call = given.by_number();
    const std::string key = call.key(kForwarding).text();
    const Forwarding row = forwarding_from(call.start, call.random);
    forwardings_ += call.store.transact({key}, [&](kv::Transaction& transaction) {
      if (!transaction.get(call.key(kFacility).text()) || transaction.get(key)) return 0;
      transaction.put(key, value_of(row));
      return 1;
    });
  }

  void delete_forwarding(const Call& call) {
    const std::string key = call.by_number().key(kForwarding).text();
    forwardings_ -= call.store.transact({key}, [&](kv::Transaction& transaction) {
      if (!transaction.get(key)) return 0;
      transaction.erase(key);
      return 1;
    });
  }

  std::uint32_t subscribers_;
  std::atomic<std::int64_t> forwardings_ = 0;
};

}  // namespace

std::unique_ptr<Database> make_tatp(std::uint32_t subscribers) {
  return std::make_unique<Tatp>(subscribers);
}

}  // namespace pippin::bench
