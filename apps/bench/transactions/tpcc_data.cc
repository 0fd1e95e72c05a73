#include <map>
#include <numeric>
#include <unordered_map>

#include "apps/bench/transactions/tpcc.h"

namespace pippin::bench::tpcc {
namespace {

constexpr std::int64_t kFirstPayment = 1'000;

template <class Row>
void load_row(const kv::Store& store, const RowKey& key, const Row& row) {
  store.put(key.text(), value_of(row));
}

void load_customers(const kv::Store& store, std::uint16_t w, std::uint8_t d, Random& random) {
  std::vector<std::vector<std::uint32_t>> by_name(kLastNames);
  for (std::uint32_t c = 1; c <= kCustomers; ++c) {
    Customer customer{};
    customer.discount = between(random, 0, 5'000);
    customer.balance = -kFirstPayment;
    customer.ytd_payment = kFirstPayment;
    customer.payments = 1;
    customer.has_bad_credit = random.below(10) == 0;
    load_row(store, {kCustomer, d, w, c}, customer);
    load_row(store, {kHistory, d, w, c, 1}, History{kFirstPayment, w, d, {}});

    // First names are random, so inserting at a random position stands in for sorting by them.
    auto& namesakes =
        by_name[c <= kLastNames ? c - 1 : skewed(random, 255, 0, kLastNames - 1, 157)];
    namesakes.insert(
        namesakes.begin() + static_cast<std::ptrdiff_t>(random.below(namesakes.size() + 1)), c);
  }
  for (std::uint32_t name = 0; name < kLastNames; ++name) {
    store.put(RowKey{kByLastName, d, w, name}.text(),
              as_text(std::as_bytes(std::span{by_name[name]})));
  }
}

void load_orders(const kv::Store& store, std::uint16_t w, std::uint8_t d, Random& random) {
  std::vector<std::uint32_t> customers(kCustomers);
  std::iota(customers.begin(), customers.end(), 1);
  for (std::uint32_t o = kCustomers; o != 0; --o) {
    std::swap(customers[o - 1], customers[random.below(o)]);
    const bool is_delivered = o < kFirstUndelivered;
    const Order order{1, customers[o - 1],
                      static_cast<std::uint8_t>(is_delivered ? between(random, 1, 10) : 0),
                      static_cast<std::uint8_t>(between(random, 5, 15)), true};
    load_row(store, {kOrder, d, w, o}, order);
    load_row(store, {kLastOrder, d, w, order.customer}, o);
    if (!is_delivered) store.put(RowKey{kNewOrder, d, w, o}.text(), "");
    for (std::uint32_t line = 1; line <= order.lines; ++line) {
      load_row(store, {kOrderLine, d, w, o, line},
               OrderLine{is_delivered ? 0 : between(random, 1, 999'999),
                         is_delivered ? 1 : 0,
                         between(random, 1, kItems),
                         w,
                         5,
                         {}});
    }
  }
  load_row(store, {kNextOrder, d, w}, kCustomers + 1);
  load_row(store, {kNextDelivery, d, w}, kFirstUndelivered);
}

/// What the rows of one district add up to.
struct DistrictSums {
  struct OfOrder {
    std::optional<Order> order;
    bool is_new = false;
    std::uint32_t lines = 0;
    std::uint32_t delivered_lines = 0;
    std::int64_t delivered_amount = 0;
  };

  struct OfCustomer {
    std::int64_t balance = 0;
    std::int64_t ytd_payment = 0;
    std::int64_t paid = 0;
    std::int64_t delivered = 0;
    std::uint32_t deliveries = 0;
  };

  void add(const RowKey& key, std::string_view value);

  /// The first condition that fails, or 0.
  int first_failure();

  std::int64_t ytd = 0;
  std::int64_t paid = 0;
  std::uint32_t next_order = 0;
  std::map<std::uint32_t, OfOrder> orders;
  std::unordered_map<std::uint32_t, OfCustomer> customers;
};

void DistrictSums::add(const RowKey& key, std::string_view value) {
  switch (key.table) {
    case kDistrictYtd: ytd = row_in<std::int64_t>(value); break;
    case kNextOrder: next_order = row_in<std::uint32_t>(value); break;
    case kOrder: orders[key.id].order = row_in<Order>(value); break;
    case kNewOrder: orders[key.id].is_new = true; break;
    case kHistory: customers[key.id].paid += row_in<History>(value).amount; break;
    case kCustomer: {
      const auto row = row_in<Customer>(value);
      customers[key.id].balance = row.balance;
      customers[key.id].ytd_payment = row.ytd_payment;
      customers[key.id].deliveries = row.deliveries;
      break;
    }
    case kOrderLine: {
      const auto row = row_in<OrderLine>(value);
      OfOrder& order = orders[key.id];
      ++order.lines;
      order.delivered_lines += row.delivered != 0 ? 1 : 0;
      order.delivered_amount += row.delivered != 0 ? row.amount : 0;
      break;
    }
    default: break;
  }
}

int DistrictSums::first_failure() {
  std::vector<std::uint32_t> new_orders;
  std::uint64_t lines_promised = 0;
  std::uint64_t lines = 0;
  for (const auto& [id, each] : orders) {
    if (each.is_new) new_orders.push_back(id);
    lines_promised += each.order ? each.order->lines : 0;
    lines += each.lines;
  }
  if (orders.empty() || orders.rbegin()->first != next_order - 1) return 2;
  if (!new_orders.empty() && new_orders.back() != next_order - 1) return 2;
  if (!new_orders.empty() && new_orders.back() - new_orders.front() + 1 != new_orders.size())
    return 3;
  if (lines_promised != lines) return 4;
  for (const auto& [id, each] : orders) {
    if (!each.order || (each.order->carrier == 0) != each.is_new) return 5;
    if (each.order->lines != each.lines) return 6;
    if (each.delivered_lines != (each.is_new ? 0 : each.lines)) return 7;
    customers[each.order->customer].delivered += each.delivered_amount;
  }
  if (ytd != paid) return 9;
  std::uint64_t deliveries = kFirstUndelivered - 1;
  for (const auto& [id, customer] : customers) {
    if (customer.balance != customer.delivered - customer.paid) return 10;
    if (customer.balance + customer.ytd_payment != customer.delivered) return 12;
    deliveries += customer.deliveries;
  }
  return orders.size() - new_orders.size() == deliveries ? 0 : 11;
}

}  // namespace

void populate(const kv::Store& store, std::uint16_t warehouses) {
  load_each(kItems, [&](std::uint32_t i, Random& random) {
    load_row(store, {kItem, 0, 0, i + 1}, Item{between(random, 100, 10'000), {}});
    for (std::uint16_t w = 0; w < warehouses; ++w) {
      load_row(store, {kStock, 0, w, i + 1}, Stock{0, between(random, 10, 100), 0, 0, {}});
    }
  });
  load_each(std::uint64_t{warehouses} * kDistricts, [&](std::uint32_t i, Random& random) {
    const auto w = static_cast<std::uint16_t>(i / kDistricts);
    const auto d = static_cast<std::uint8_t>(i % kDistricts);
    if (d == 0) {
      load_row(store, {kWarehouse, 0, w}, Site{between(random, 0, 2'000), {}});
      load_row(store, {kWarehouseYtd, 0, w}, kFirstPayment * kCustomers * kDistricts);
    }
    load_row(store, {kDistrict, d, w}, Site{between(random, 0, 2'000), {}});
    load_row(store, {kDistrictYtd, d, w}, kFirstPayment * kCustomers);
    load_customers(store, w, d, random);
    load_orders(store, w, d, random);
  });
}

void check_consistency(const kv::Store& store, std::uint16_t warehouses) {
  std::vector<std::array<DistrictSums, kDistricts>> districts(warehouses);
  std::vector<std::int64_t> ytd(warehouses);
  for (kv::Cursor cursor = store.cursor(); cursor.next();) {
    const RowKey key = RowKey::in(cursor.key());
    districts.at(key.site).at(key.part).add(key, cursor.value());
    if (key.table == kWarehouseYtd) ytd[key.site] = row_in<std::int64_t>(cursor.value());
    if (key.table != kHistory) continue;
    const auto payment = row_in<History>(cursor.value());
    districts.at(payment.warehouse).at(payment.district).paid += payment.amount;
  }

  for (std::uint16_t w = 0; w < warehouses; ++w) {
    const auto expect = [w](bool holds, int condition) {
      if (holds) return;
      fail(Errc::kCorrupt, "TPC-C's consistency condition {} fails in warehouse {}", condition,
           w + 1);
    };
    std::int64_t of_districts = 0;
    std::int64_t paid = 0;
    for (DistrictSums& district : districts[w]) {
      const int failure = district.first_failure();
      expect(failure == 0, failure);
      of_districts += district.ytd;
      paid += district.paid;
    }
    expect(ytd[w] == of_districts, 1);
    expect(ytd[w] == paid, 8);
  }
}

}  // namespace pippin::bench::tpcc
