#pragma once

#include <pippin/rpc/serialize.h>

#include "base/bytes.h"

// One message with every kind of field, in a form that owns its bytes and in one of views.
namespace pippin::test {

enum class Colour : std::uint8_t { kRed, kGreen };

struct Padded {
  std::uint8_t small;
  double large;
  bool operator==(const Padded&) const = default;
};

template <class Text>
struct Tag {
  static constexpr bool kGrows = true;
  Text name;
  std::optional<Text> note;
  rpc::Added<std::int16_t> rank;
  bool operator==(const Tag&) const = default;
};

struct Everything {
  struct Branch {
    std::string label;
    std::vector<Branch> branches;
    bool operator==(const Branch&) const = default;
  };

  bool flag;
  Colour colour;
  std::string text;
  std::vector<std::uint64_t> numbers;
  std::array<std::uint16_t, 20> row;
  std::vector<Padded> points;
  std::vector<bool> bits;
  std::variant<std::monostate, std::int32_t, std::string> choice;
  std::vector<Tag<std::string>> tags;
  std::pair<char, std::vector<std::uint32_t>> pair;
  Branch tree;
  rpc::Added<std::string> later;
  bool operator==(const Everything&) const = default;
};

struct EverythingViewed {
  struct Branch {
    std::string_view label;
    rpc::List<Branch> branches;
  };

  bool flag;
  Colour colour;
  Bytes text;
  std::span<const std::uint64_t> numbers;
  std::uint16_t row[20];  // NOLINT(*-avoid-c-arrays)
  rpc::List<Padded> points;
  rpc::List<bool> bits;
  std::variant<std::monostate, std::int32_t, std::string_view> choice;
  rpc::List<Tag<std::string_view>> tags;
  std::tuple<char, rpc::List<std::uint32_t>> pair;
  Branch tree;
  rpc::Added<std::string_view> later;
};

}  // namespace pippin::test
