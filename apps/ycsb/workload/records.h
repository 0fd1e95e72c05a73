#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "apps/ycsb/workload/random.h"
#include "apps/ycsb/workload/workload.h"
#include "apps/ycsb/workload/zipf.h"

namespace pippin::ycsb {

/// New bytes for one field of a record.
struct FieldUpdate {
  std::size_t field = 0;
  std::string_view bytes;
};

/// Makes, edits and checks the values of records. Immutable, so every core may use one instance.
///
/// A value is its fields concatenated, each preceded by its length unless all lengths are the same.
/// `dice` are random bits that decide the content. A result points into a pool of random text where
/// possible, and otherwise into `spare`.
class Records {
 public:
  explicit Records(const Fields& fields);

  std::string_view make(std::string_view key, std::uint32_t dice, std::string& spare) const {
    return pooled_ ? from_pool(dice, record_size_) : build(key, dice, spare);
  }

  FieldUpdate make_field(std::string_view key, std::uint32_t dice, std::string& spare) const;

  /// Fills `next` with `old` after the update. False if `old` is not of this workload's shape.
  bool apply(const FieldUpdate& update, std::string_view old, std::string& next) const;

  /// Whether `value` is what `dataintegrity` writes for `key`. Checks one field unless the workload
  /// reads them all.
  bool verify(std::string_view key, std::string_view value, std::uint32_t dice,
              std::string& spare) const;

  /// The mean size of a value, estimated where lengths vary.
  std::size_t mean_size() const;

 private:
  static constexpr std::size_t kPoolOffsets = 1024;

  std::string_view from_pool(std::uint64_t dice, std::size_t size) const {
    return {pool_.data() + dice % kPoolOffsets, size};
  }
  std::size_t choose_field(std::uint32_t dice) const { return dice * fields_.count >> 32; }
  std::size_t draw_length(Random& random) const;
  std::string_view build(std::string_view key, std::uint32_t dice, std::string& spare) const;
  void append_verifiable(std::string_view key, std::size_t field, std::string& value) const;

  bool pooled_;
  std::size_t record_size_;
  std::string pool_;
  Fields fields_;
  Zipf zipfian_lengths_;
};

}  // namespace pippin::ycsb
