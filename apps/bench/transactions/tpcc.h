#pragma once

#include "apps/bench/rows.h"

// The tables of TPC-C 5.11. Money is in cents, and rates in hundredths of a percent. Text that no
// transaction looks at is kept at its size, as zeros. The columns of a warehouse or district that
// change have rows of their own, and three small tables stand for the secondary indexes.
namespace pippin::bench::tpcc {

inline constexpr std::uint32_t kItems = 100'000;
inline constexpr std::uint8_t kDistricts = 10;
inline constexpr std::uint32_t kCustomers = 3'000;
inline constexpr std::uint32_t kLastNames = 1'000;
inline constexpr std::uint32_t kFirstUndelivered = 2'101;

/// In a `RowKey`, `site` is the warehouse and `part` is the district.
enum Table : std::uint8_t {
  kItem,
  kStock,
  kWarehouse,
  kWarehouseYtd,
  kDistrict,
  kDistrictYtd,
  kNextOrder,
  kCustomer,
  kHistory,  ///< Keyed by the customer and the customer's payment count.
  kOrder,
  kNewOrder,
  kOrderLine,
  kNextDelivery,  ///< A district's oldest order that is not delivered.
  kByLastName,    ///< The customers with one last name, sorted by first name.
  kLastOrder,     ///< A customer's most recent order.
};

struct Item {
  std::int64_t price;
  std::array<char, 78> text;
};

struct Stock {
  std::int64_t ytd;
  std::uint32_t quantity;
  std::uint32_t orders;
  std::uint32_t remote_orders;
  std::array<char, 290> text;
};

/// A warehouse or a district.
struct Site {
  std::int64_t tax;
  std::array<char, 81> text;
};

struct Customer {
  std::int64_t discount;
  std::int64_t balance;
  std::int64_t ytd_payment;
  std::uint32_t payments;
  std::uint32_t deliveries;
  bool has_bad_credit;
  std::array<char, 135> text;
  std::array<char, 500> data;
};

struct History {
  std::int64_t amount;
  std::uint16_t warehouse;
  std::uint8_t district;
  std::array<char, 32> text;
};

struct Order {
  std::int64_t entered;
  std::uint32_t customer;
  std::uint8_t carrier;  ///< 0 until it is delivered.
  std::uint8_t lines;
  bool is_local;
};

struct OrderLine {
  std::int64_t amount;
  std::int64_t delivered;  ///< The time of delivery; 0 until then.
  std::uint32_t item;
  std::uint16_t supplier;
  std::uint8_t quantity;
  std::array<char, 24> text;
};

/// The population of clause 4.3.3.
void populate(const kv::Store& store, std::uint16_t warehouses);

/// Checks the twelve consistency conditions of clause 3.3.2. The eleventh is adjusted to account
/// for the orders that have been delivered.
void check_consistency(const kv::Store& store, std::uint16_t warehouses);

}  // namespace pippin::bench::tpcc
