#include "apps/bench/transactions/tpcc.h"

#include <set>

namespace pippin::bench::tpcc {
namespace {

using Texts = std::vector<std::string>;

/// One client's five transactions, as defined in clauses 2.4 to 2.8.
class Terminal {
 public:
  Terminal(const kv::Store& store, std::uint16_t warehouses, std::uint32_t client, Random& random)
      : store_{store},
        random_{random},
        warehouses_{warehouses},
        w_{static_cast<std::uint16_t>(client % warehouses)},
        d_{any_district()} {}

  void new_order();
  void payment();
  void order_status();
  void delivery();
  void stock_level();

 private:
  struct Purchase {
    std::uint32_t item;
    std::uint16_t supplier;
    std::uint8_t quantity;
  };

  /// One order in a hundred names an item that does not exist, and is rolled back.
  struct UnknownItem {};

  std::uint8_t any_district() { return static_cast<std::uint8_t>(random_.below(kDistricts)); }
  std::uint32_t any_customer() { return skewed(random_, 1023, 1, kCustomers, 259); }
  bool in_percent(unsigned cases) { return random_.below(100) < cases; }

  std::uint16_t another_warehouse() {
    if (warehouses_ == 1) return w_;
    return static_cast<std::uint16_t>((w_ + between(random_, 1, warehouses_ - 1U)) % warehouses_);
  }

  /// Chooses by last name 60% of the time. No transaction changes the index of last names, so that
  /// index is read outside the transaction.
  RowKey choose_customer(std::uint16_t w, std::uint8_t d) {
    if (!in_percent(60)) return {kCustomer, d, w, any_customer()};
    const RowKey name{kByLastName, d, w, skewed(random_, 255, 0, kLastNames - 1, 223)};
    const std::string ids = store_.get(name.text()).value_or("");
    const std::size_t middle = (ids.size() / sizeof(std::uint32_t) + 1) / 2 - 1;
    return {
        kCustomer, d, w,
        row_in<std::uint32_t>(ids.substr(middle * sizeof(std::uint32_t), sizeof(std::uint32_t)))};
  }

  Texts lines_of(std::uint8_t d, std::uint32_t o, const Order& order) const {
    Texts keys;
    for (std::uint32_t line = 1; line <= order.lines; ++line)
      keys.push_back(RowKey{kOrderLine, d, w_, o, line}.text());
    return keys;
  }

  void enter_line(kv::Transaction& transaction, const RowKey& key, const Purchase& purchase) const;
  void deliver_oldest(kv::Transaction& transaction, std::uint8_t d, std::uint8_t carrier) const;

  const kv::Store& store_;
  Random& random_;
  std::uint16_t warehouses_;
  std::uint16_t w_;
  std::uint8_t d_;
};

void Terminal::new_order() {
  const std::uint32_t c = any_customer();
  std::vector<Purchase> purchases(between(random_, 5, 15));
  for (Purchase& each : purchases) {
    each = {skewed(random_, 8191, 1, kItems, 7911), in_percent(1) ? another_warehouse() : w_,
            static_cast<std::uint8_t>(between(random_, 1, 10))};
  }
  if (in_percent(1)) purchases.back().item = kItems + 1;

  const RowKey next_order{kNextOrder, d_, w_};
  Texts written{next_order.text()};
  Texts read{RowKey{kWarehouse, 0, w_}.text(), RowKey{kDistrict, d_, w_}.text(),
             RowKey{kCustomer, d_, w_, c}.text()};
  for (const Purchase& each : purchases) {
    written.push_back(RowKey{kStock, 0, each.supplier, each.item}.text());
    read.push_back(RowKey{kItem, 0, 0, each.item}.text());
  }
  const bool is_local =
      std::ranges::all_of(purchases, [this](Purchase each) { return each.supplier == w_; });
  try {
    store_.transact(written, [&](kv::Transaction& transaction) {
      transaction.fetch(read);
      get_row<Site>(transaction, {kWarehouse, 0, w_});
      get_row<Site>(transaction, {kDistrict, d_, w_});
      get_row<Customer>(transaction, {kCustomer, d_, w_, c});
      const std::uint32_t o =
          change_row<std::uint32_t>(transaction, next_order, [](auto& id) { ++id; }) - 1;
      put_row(transaction, {kOrder, d_, w_, o},
              Order{1, c, 0, static_cast<std::uint8_t>(purchases.size()), is_local});
      put_row(transaction, {kLastOrder, d_, w_, c}, o);
      transaction.put(RowKey{kNewOrder, d_, w_, o}.text(), "");
      std::uint32_t line = 0;
      for (const Purchase& each : purchases)
        enter_line(transaction, {kOrderLine, d_, w_, o, ++line}, each);
    });
  } catch (const UnknownItem&) {
    // A rolled-back order counts as a completed transaction.
  }
}

void Terminal::enter_line(kv::Transaction& transaction, const RowKey& key,
                          const Purchase& purchase) const {
  const std::optional<std::string> item =
      transaction.get(RowKey{kItem, 0, 0, purchase.item}.text());
  if (!item) throw UnknownItem{};
  change_row<Stock>(transaction, {kStock, 0, purchase.supplier, purchase.item}, [&](Stock& stock) {
    if (stock.quantity < purchase.quantity + 10U) stock.quantity += 91;
    stock.quantity -= purchase.quantity;
    stock.ytd += purchase.quantity;
    ++stock.orders;
    stock.remote_orders += purchase.supplier != w_ ? 1 : 0;
  });
  put_row(transaction, key,
          OrderLine{purchase.quantity * row_in<Item>(item).price,
                    0,
                    purchase.item,
                    purchase.supplier,
                    purchase.quantity,
                    {}});
}

void Terminal::payment() {
  const bool is_remote = in_percent(15);
  const std::uint16_t home = is_remote ? another_warehouse() : w_;
  const RowKey payer = choose_customer(home, is_remote ? any_district() : d_);
  const std::int64_t amount = between(random_, 100, 500'000);
  const std::array<RowKey, 2> sums{{{kWarehouseYtd, 0, w_}, {kDistrictYtd, d_, w_}}};
  const Texts sites{RowKey{kWarehouse, 0, w_}.text(), RowKey{kDistrict, d_, w_}.text()};

  store_.transact(
      Texts{sums[0].text(), sums[1].text(), payer.text()}, [&](kv::Transaction& transaction) {
        transaction.fetch(sites);
        for (const std::string& site : sites) row_in<Site>(transaction.get(site));
        for (const RowKey& sum : sums)
          change_row<std::int64_t>(transaction, sum, [&](auto& ytd) { ytd += amount; });
        const auto customer = change_row<Customer>(transaction, payer, [&](Customer& row) {
          row.balance -= amount;
          row.ytd_payment += amount;
          ++row.payments;
          if (!row.has_bad_credit) return;
          const std::string note =
              fmt::format("{} {} {} {} {} {} ", payer.id, payer.part, payer.site, d_, w_, amount);
          std::shift_right(row.data.begin(), row.data.end(),
                           static_cast<std::ptrdiff_t>(note.size()));
          std::ranges::copy(note, row.data.begin());
        });
        put_row(transaction, {kHistory, payer.part, payer.site, payer.id, customer.payments},
                History{amount, w_, d_, {}});
      });
}

void Terminal::order_status() {
  const RowKey customer = choose_customer(w_, d_);
  const RowKey last_order{kLastOrder, d_, w_, customer.id};
  store_.transact([&](kv::Transaction& transaction) {
    transaction.fetch(Texts{customer.text(), last_order.text()});
    get_row<Customer>(transaction, customer);
    const auto o = get_row<std::uint32_t>(transaction, last_order);
    const Texts lines = lines_of(d_, o, get_row<Order>(transaction, {kOrder, d_, w_, o}));
    transaction.fetch(lines);
    for (const std::string& line : lines) row_in<OrderLine>(transaction.get(line));
  });
}

// The specification lets each district's order be delivered in a transaction of its own.
void Terminal::delivery() {
  const auto carrier = static_cast<std::uint8_t>(between(random_, 1, 10));
  for (std::uint8_t d = 0; d < kDistricts; ++d) {
    store_.transact(Texts{RowKey{kNextDelivery, d, w_}.text()},
                    [&](kv::Transaction& transaction) { deliver_oldest(transaction, d, carrier); });
  }
}

void Terminal::deliver_oldest(kv::Transaction& transaction, std::uint8_t d,
                              std::uint8_t carrier) const {
  const auto o = get_row<std::uint32_t>(transaction, {kNextDelivery, d, w_});
  const std::string new_order = RowKey{kNewOrder, d, w_, o}.text();
  transaction.fetch(Texts{new_order, RowKey{kOrder, d, w_, o}.text()});
  if (!transaction.get(new_order)) return;
  transaction.erase(new_order);
  put_row(transaction, {kNextDelivery, d, w_}, o + 1);

  const auto order = change_row<Order>(transaction, {kOrder, d, w_, o},
                                       [&](Order& row) { row.carrier = carrier; });
  const RowKey customer{kCustomer, d, w_, order.customer};
  Texts keys = lines_of(d, o, order);
  keys.push_back(customer.text());
  transaction.fetch(keys);
  std::int64_t amount = 0;
  for (std::uint32_t line = 1; line <= order.lines; ++line) {
    amount += change_row<OrderLine>(transaction, {kOrderLine, d, w_, o, line}, [](OrderLine& row) {
                row.delivered = 1;
              }).amount;
  }
  change_row<Customer>(transaction, customer, [&](Customer& row) {
    row.balance += amount;
    ++row.deliveries;
  });
}

// This is not run as a transaction: clause 2.8.2.3 requires only that Stock-Level see committed
// data that is no older than its start.
void Terminal::stock_level() {
  constexpr std::uint32_t kRecentOrders = 20;
  const std::uint32_t first =
      row_in<std::uint32_t>(store_.get(RowKey{kNextOrder, d_, w_}.text())) - kRecentOrders;
  Texts orders;
  for (std::uint32_t i = 0; i < kRecentOrders; ++i)
    orders.push_back(RowKey{kOrder, d_, w_, first + i}.text());
  Texts lines;
  std::uint32_t o = first;
  for (const auto& order : store_.multi_get(orders)) {
    std::ranges::move(lines_of(d_, o++, row_in<Order>(order)), std::back_inserter(lines));
  }
  std::set<std::string> stocks;
  for (const auto& line : store_.multi_get(lines))
    stocks.insert(RowKey{kStock, 0, w_, row_in<OrderLine>(line).item}.text());
  const std::uint32_t threshold = between(random_, 10, 20);
  [[maybe_unused]] const auto low = std::ranges::count_if(
      store_.multi_get(stocks),
      [&](const auto& stock) { return row_in<Stock>(stock).quantity < threshold; });
}

class Tpcc final : public Database {
 public:
  explicit Tpcc(std::uint16_t warehouses) : warehouses_{warehouses} {}

  std::uint64_t size_in_bytes() const override {
    return (std::uint64_t{warehouses_} + 1) * 120 * kMiB;
  }
  void load(const kv::Store& store) override { populate(store, warehouses_); }
  void check(const kv::Store& store) const override { check_consistency(store, warehouses_); }

  void transact(const kv::Store& store, std::uint32_t client, Random& random) override {
    Terminal terminal{store, warehouses_, client, random};
    const std::uint64_t percent = random.below(100);
    if (percent < 45) return terminal.new_order();
    if (percent < 88) return terminal.payment();
    if (percent < 92) return terminal.order_status();
    percent < 96 ? terminal.delivery() : terminal.stock_level();
  }

 private:
  std::uint16_t warehouses_;
};

}  // namespace
}  // namespace pippin::bench::tpcc

std::unique_ptr<pippin::bench::Database> pippin::bench::make_tpcc(std::uint16_t warehouses) {
  return std::make_unique<tpcc::Tpcc>(warehouses);
}
