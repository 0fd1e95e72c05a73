#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/fail.h"

// A hash is stored as one value: its fields in order of creation. Each field is a name and a value,
// and both are encoded as a 32-bit length followed by the bytes.
namespace pippin::serve::resp {

struct Field {
  std::string_view name;
  std::string_view value;
};

/// Removes the first field from `hash`, and returns it. Throws `Errc::kCorrupt`.
inline Field take_field(std::string_view& hash) {
  const auto take = [&] {
    std::uint32_t size = 0;
    if (hash.copy(reinterpret_cast<char*>(&size), sizeof size) != sizeof size ||
        size > hash.size() - sizeof size) {
      fail(Errc::kCorrupt, "a hash is cut short; delete its key");
    }
    const std::string_view text = hash.substr(sizeof size, size);
    hash.remove_prefix(sizeof size + size);
    return text;
  };
  return {take(), take()};
}

inline std::vector<Field> fields_of(std::string_view hash) {
  std::vector<Field> fields;
  while (!hash.empty()) fields.push_back(take_field(hash));
  return fields;
}

inline void add_field(std::string& hash, const Field& field) {
  for (const std::string_view text : {field.name, field.value})
    hash.append(as_text(bytes_of(static_cast<std::uint32_t>(text.size())))).append(text);
}

}  // namespace pippin::serve::resp
