#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kv/heap/chunk.h"
#include "rdma/connection.h"

namespace pippin::kv {

/// Finds one of the store's named areas on the memory node, or has it made of `size` zeroed bytes.
/// Zeros are a valid, empty state of every area, so clients need not agree on who creates a store.
/// `smaller` completes "ask for" in the error for a node that is full.
rdma::Extent open_area(rdma::Connection& connection, std::string_view name, std::uint64_t size,
                       std::string_view smaller = "fewer keys (Options::keys)");

/// Gives a zero word its first value, and returns the value that it has.
std::uint64_t set_once(rdma::Connection& connection, rdma::RemoteAddress word, std::uint64_t value);

/// A word that says what an area holds: a magic number of six bytes, then a version of two.
struct Format {
  std::string_view what;
  std::uint64_t magic;
  std::uint64_t version;
};

/// Marks a new area, and throws if an old one has another format.
void check_format(rdma::Connection& connection, rdma::RemoteAddress word, const Format& format);

/// The words that all clients of a store share, and where they are.
class Root {
 public:
  /// Opens the store's root, and checks its format. Parks.
  explicit Root(rdma::Connection& connection);

  /// Random for each store, so that nobody can choose keys that collide.
  std::uint64_t hash_seed() const { return hash_seed_; }

  rdma::RemoteAddress epoch() const { return start_ + offsetof(Layout, epoch); }
  rdma::RemoteAddress clients_seen() const { return start_ + offsetof(Layout, clients_seen); }
  rdma::RemoteAddress next_version() const { return start_ + offsetof(Layout, next_version); }
  rdma::RemoteAddress spare_list(SizeClass size_class) const {
    return start_ + offset_of_spare_list(size_class);
  }

  static std::size_t offset_of_spare_list(SizeClass size_class) {
    return offsetof(Layout, spare_lists) + size_class.index() * sizeof(std::uint64_t);
  }

 private:
  struct Layout {
    std::uint64_t format;
    std::uint64_t hash_seed;
    std::uint64_t epoch;
    std::uint64_t clients_seen;  ///< One more than the highest index that any client has had.
    std::uint64_t next_version;
    std::array<std::uint64_t, 59> reserved;
    std::array<std::uint64_t, SizeClass::kCount> spare_lists;
  };

  rdma::RemoteAddress start_;
  std::uint64_t hash_seed_ = 0;
};

}  // namespace pippin::kv
