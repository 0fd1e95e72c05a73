#include "server/resp/dump.h"

#include <unordered_set>

#include <boost/crc.hpp>

#include "server/resp/call.h"
#include "server/resp/fields.h"

extern "C" {
#include <lzf.h>
}

namespace pippin::serve::resp {
namespace {

enum RdbType : char { kRdbString = 0, kRdbHash = 4, kRdbListpackHash = 16 };

constexpr std::uint16_t kRdbVersion = 10;

std::uint64_t checksum_of_dump(std::string_view bytes) {
  boost::crc_optimal<64, 0xad93d23594c935a9, 0, 0, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

void add_rdb_length(std::string& out, std::size_t length) {
  if (length < 64) {
    out += static_cast<char>(length);
  } else {
    out += '\x80';
    out += as_text(bytes_of(__builtin_bswap32(static_cast<std::uint32_t>(length))));
  }
}

void add_rdb_string(std::string& out, std::string_view text) {
  add_rdb_length(out, text.size());
  out += text;
}

class RdbInput {
 public:
  RdbInput(std::string_view bytes, std::size_t longest) : rest_{bytes}, longest_{longest} {}

  [[noreturn]] static void reject() { refuse("Bad data format"); }

  bool empty() const { return rest_.empty(); }
  std::uint8_t peek() const { return rest_.empty() ? 0 : static_cast<std::uint8_t>(rest_[0]); }

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) reject();
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint64_t big_endian(std::size_t width) {
    std::uint64_t number = 0;
    for (const char byte : bytes(width)) number = number << 8 | static_cast<std::uint8_t>(byte);
    return number;
  }

  std::int64_t little_endian(std::size_t width) {
    const auto high = static_cast<std::int64_t>(__builtin_bswap64(big_endian(width)));
    return high >> (64 - 8 * width);
  }

  std::size_t length() {
    const std::uint64_t first = big_endian(1);
    if (first < 0x40) return first;
    if (first < 0x80) return (first & 0x3f) << 8 | big_endian(1);
    if (first > 0x81) reject();
    return big_endian(first == 0x80 ? 4 : 8);
  }

  std::string string() {
    if (peek() < 0xc0) return std::string{bytes(length())};
    const std::uint64_t form = big_endian(1) & 0x3f;
    if (form < 3) return std::to_string(little_endian(std::size_t{1} << form));
    const std::size_t packed_size = form == 3 ? length() : 0;
    const std::size_t size = length();
    constexpr std::size_t kBestRatio = 100;
    if (packed_size == 0 || size == 0 || size > longest_ || size / kBestRatio > packed_size)
      reject();
    const std::string_view packed = bytes(packed_size);
    std::string text(size, '\0');
    if (::lzf_decompress(packed.data(), static_cast<unsigned>(packed.size()), text.data(),
                         static_cast<unsigned>(size)) != size) {
      reject();
    }
    return text;
  }

  std::string listpack_item() {
    const std::size_t before = rest_.size();
    std::string item = listpack_value();
    // Skip the item's size, which follows at seven bits per byte so that Redis can read backwards.
    const std::size_t size = before - rest_.size();
    bytes(size < 128 ? 1 : size < 16'383 ? 2 : size < 2'097'151 ? 3 : 4);
    return item;
  }

 private:
  std::string listpack_value() {
    const std::uint64_t first = big_endian(1);
    if (first < 0x80) return std::to_string(first);
    if (first < 0xc0) return std::string{bytes(first & 0x3f)};
    if (first < 0xe0) {
      const auto number = static_cast<std::int64_t>((first & 0x1f) << 8 | big_endian(1));
      return std::to_string(number < 4096 ? number : number - 8192);
    }
    if (first < 0xf0) return std::string{bytes((first & 0x0f) << 8 | big_endian(1))};
    if (first == 0xf0) return std::string{bytes(static_cast<std::size_t>(little_endian(4)))};
    if (first > 0xf4) reject();
    return std::to_string(little_endian(first == 0xf4 ? 8 : first - 0xf1 + 2));
  }

  std::string_view rest_;
  std::size_t longest_;
};

std::string restore_hash(RdbInput& input, char type, std::size_t longest) {
  std::string hash;
  std::unordered_set<std::string> names;
  const auto add = [&](const std::array<std::string, 2>& field) {
    add_field(hash, {field[0], field[1]});
    if (!names.insert(field[0]).second || hash.size() > longest) RdbInput::reject();
  };
  if (type == kRdbHash) {
    for (std::size_t left = input.length(); left != 0; --left)
      add({input.string(), input.string()});
  } else {
    const std::string listpack = input.string();
    RdbInput items{listpack, longest};
    items.bytes(6);  // Skips the listpack's size and item count.
    while (items.peek() != 0xff) add({items.listpack_item(), items.listpack_item()});
  }
  if (hash.empty()) RdbInput::reject();
  return hash;
}

}  // namespace

std::string dump_of(const Entry& entry) {
  std::string out(1, entry.is_string() ? kRdbString : kRdbHash);
  if (entry.is_string()) {
    add_rdb_string(out, entry.value);
  } else {
    const std::vector<Field> fields = fields_of(entry.value);
    add_rdb_length(out, fields.size());
    for (const Field& field : fields) {
      add_rdb_string(out, field.name);
      add_rdb_string(out, field.value);
    }
  }
  return sealed(std::move(out));
}

std::string sealed(std::string value) {
  value += as_text(bytes_of(kRdbVersion));
  value += as_text(bytes_of(checksum_of_dump(value)));
  return value;
}

// The payload's version is not checked: later RDB versions add types, but leave these types
// unchanged.
Restored restore_from(std::string_view payload, std::size_t longest) {
  constexpr std::size_t kChecksum = sizeof(std::uint64_t);
  constexpr std::size_t kTrailer = sizeof kRdbVersion + kChecksum;
  if (payload.size() < kTrailer ||
      !payload.ends_with(
          as_text(bytes_of(checksum_of_dump(payload.substr(0, payload.size() - kChecksum)))))) {
    refuse("DUMP payload version or checksum are wrong");
  }
  RdbInput input{payload.substr(0, payload.size() - kTrailer), longest};
  const char type = input.bytes(1)[0];
  if (type == kRdbString) return {Kind::kString, input.string()};
  if (type != kRdbHash && type != kRdbListpackHash)
    refuse("Bad data format: this server has only strings and hashes");
  return {Kind::kHash, restore_hash(input, type, longest)};
}

}  // namespace pippin::serve::resp
