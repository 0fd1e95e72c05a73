#include "apps/ycsb/workload/records.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

namespace pippin::ycsb {
namespace {

constexpr double kLengthSkew = 0.99;

void append_prefixed(std::string_view bytes, std::string& value) {
  const auto length = static_cast<Fields::Prefix>(bytes.size());
  value.append(reinterpret_cast<const char*>(&length), sizeof length).append(bytes);
}

/// Removes the first field and its length prefix from `fields`. Returns false if that field is
/// incomplete.
bool skip_prefixed(std::string_view& fields) {
  Fields::Prefix length = 0;
  if (fields.size() < sizeof length) return false;
  std::memcpy(&length, fields.data(), sizeof length);
  if (fields.size() - sizeof length < length) return false;
  fields.remove_prefix(sizeof length + length);
  return true;
}

void append_number(std::int64_t number, std::string& text) {
  const fmt::format_int digits{number};
  text.append(digits.data(), digits.size());
}

}  // namespace

Records::Records(const Fields& fields)
    : pooled_{fields.lengths == Fields::kConstant && !fields.verify},
      record_size_{fields.largest_record()},
      pool_(record_size_ + kPoolOffsets, ' '),
      fields_{fields},
      zipfian_lengths_{fields.longest - fields.shortest + 1, kLengthSkew, Zipf::Form::kYcsb} {
  Random random{record_size_};
  for (char& letter : pool_) letter = static_cast<char>(' ' + random.below('~' - ' ' + 1));
}

FieldUpdate Records::make_field(std::string_view key, std::uint32_t dice,
                                std::string& spare) const {
  const std::size_t field = choose_field(dice);
  if (fields_.verify) {
    spare.clear();
    append_verifiable(key, field, spare);
    return {field, spare};
  }
  Random random{dice};
  return {field, from_pool(dice, draw_length(random))};
}

bool Records::apply(const FieldUpdate& update, std::string_view old, std::string& next) const {
  if (fields_.lengths == Fields::kConstant) {
    if (old.size() != record_size_) return false;
    next.assign(old);
    update.bytes.copy(next.data() + update.field * fields_.longest, fields_.longest);
    return true;
  }
  std::string_view rest = old;
  for (std::size_t field = 0; field < update.field; ++field) {
    if (!skip_prefixed(rest)) return false;
  }
  next.assign(old.substr(0, old.size() - rest.size()));
  if (!skip_prefixed(rest)) return false;
  append_prefixed(update.bytes, next);
  next.append(rest);
  return true;
}

bool Records::verify(std::string_view key, std::string_view value, std::uint32_t dice,
                     std::string& spare) const {
  if (value.size() != record_size_) return false;
  if (fields_.read_all) return value == build(key, dice, spare);
  const FieldUpdate expected = make_field(key, dice, spare);
  return value.substr(expected.field * fields_.longest, fields_.longest) == expected.bytes;
}

std::size_t Records::mean_size() const {
  constexpr std::size_t kDraws = 16'384;
  Random random{1};
  std::size_t unused = 0;
  for (std::size_t i = 0; i < kDraws; ++i) unused += fields_.longest - draw_length(random);
  return record_size_ - unused * fields_.count / kDraws;
}

std::size_t Records::draw_length(Random& random) const {
  switch (fields_.lengths) {
    case Fields::kConstant: break;
    case Fields::kUniform:
      return fields_.shortest + random.below(fields_.longest - fields_.shortest + 1);
    case Fields::kZipfian: return fields_.shortest + zipfian_lengths_.draw(random);
    case Fields::kHistogram: {
      const std::vector<LengthBucket>& buckets = fields_.histogram;
      const std::uint64_t place = random.below(buckets.back().cumulative_count);
      return std::ranges::upper_bound(buckets, place, {}, &LengthBucket::cumulative_count)->length;
    }
  }
  return fields_.longest;
}

std::string_view Records::build(std::string_view key, std::uint32_t dice,
                                std::string& spare) const {
  Random random{dice};
  spare.clear();
  for (std::size_t field = 0; field < fields_.count; ++field) {
    if (fields_.verify) {
      append_verifiable(key, field, spare);
    } else {
      append_prefixed(from_pool(dice + field, draw_length(random)), spare);
    }
  }
  return spare;
}

// As in YCSB: `KEY:FIELD`, followed repeatedly by a colon and Java's hash code of the text so far.
void Records::append_verifiable(std::string_view key, std::size_t field, std::string& value) const {
  std::size_t hashed = value.size();
  const std::size_t end = value.size() + fields_.longest;
  value.append(key).append(1, ':').append(fields_.name_prefix);
  append_number(static_cast<std::int64_t>(field), value);
  for (std::uint32_t hash = 0; value.size() < end;) {
    value += ':';
    for (const char letter : std::string_view{value}.substr(hashed)) {
      hash = 31 * hash + static_cast<unsigned char>(letter);
    }
    hashed = value.size();
    append_number(static_cast<std::int32_t>(hash), value);
  }
  value.resize(end);
}

}  // namespace pippin::ycsb
