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

/// A key's site is the warehouse, and its part the district.
enum Table : std::uint8_t {
  kItem,
  kStock,
  kWarehouse,
  kWarehouseYtd,
  kDistrict,
  kDistrictYtd,
  kNextOrder,
  kCustomer,
  kHistory,  ///< By the customer, and the count of their payments.
  kOrder,
  kNewOrder,
  kOrderLine,
  kNextDelivery,  ///< A district's oldest order that is not delivered.
  kByLastName,    ///< The customers of a last name, by first name.
  kLastOrder,     ///< A customer's.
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
  std::int64_t delivered;  ///< 0 until it is.
  std::uint32_t item;
  std::uint16_t supplier;
  std::uint8_t quantity;
  std::array<char, 24> text;
};

/// The population of clause 4.3.3.
void populate(const kv::Store& store, std::uint16_t warehouses);

/// The twelve conditions of clause 3.3.2. The eleventh counts in the orders that were delivered.
void check_consistency(const kv::Store& store, std::uint16_t warehouses);

}  // namespace pippin::bench::tpcc
