#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pippin::net {

/// Text in a field of fixed size, padded with zeros and cut if it is too long.
struct Name {
  Name() = default;
  explicit Name(std::string_view text) { text.copy(letters.data(), letters.size()); }

  std::string_view view() const {
    const std::string_view all{letters.data(), letters.size()};
    return all.substr(0, all.find('\0'));
  }

  std::array<char, 64> letters{};
};

/// Identifies the process that a client belongs to.
struct Process {
  Name name;             ///< For messages, such as "process 4021 on host-a".
  std::uint64_t id = 0;  ///< Random, since containers may share a name.
};

}  // namespace pippin::net
