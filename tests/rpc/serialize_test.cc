#include <cstring>

#include <pippin/rpc/buffer.h>

#include "base/random.h"
#include "tests/rpc/everything.h"
#include "tests/support/expect_error.h"

namespace pippin::rpc {
namespace {

using test::Everything;
using test::EverythingViewed;
using test::FailsWith;

std::string hex_of(Bytes bytes) {
  std::string text;
  for (const std::byte byte : bytes) {
    for (const int shift : {4, 0})
      text += "0123456789abcdef"[std::to_integer<int>(byte >> shift) & 15];
  }
  return text;
}

std::vector<std::byte> joined(const Gather& gather) {
  std::vector<std::byte> bytes;
  for (const Bytes piece : gather.pieces()) bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

class Inventor {
 public:
  explicit Inventor(std::uint64_t seed) : random_{seed} {}

  Everything everything() {
    Everything it{};
    it.flag = toss();
    it.colour = toss() ? test::Colour::kRed : test::Colour::kGreen;
    it.text = text();
    for (auto n = few(); n != 0; --n) it.numbers.push_back(random_.next());
    for (std::uint16_t& cell : it.row) cell = static_cast<std::uint16_t>(random_.next());
    for (auto n = few(); n != 0; --n) it.points.push_back({7, static_cast<double>(few()) / 3});
    for (auto n = few(); n != 0; --n) it.bits.push_back(toss());
    if (toss()) it.choice = -5;
    if (toss()) it.choice = text();
    for (auto n = few(); n != 0; --n) {
      auto& tag = it.tags.emplace_back();
      tag.name = text();
      if (toss()) tag.note = text();
      if (toss()) tag.rank = std::int16_t{-2};
    }
    it.pair = {'p', std::vector<std::uint32_t>(few(), 77)};
    it.tree = branch(3);
    if (toss()) it.later = text();
    return it;
  }

 private:
  bool toss() { return random_.below(2) == 0; }
  std::size_t few() { return random_.below(4); }

  std::string text() {
    std::string result(random_.below(toss() ? 4 : 40), '\0');
    for (char& letter : result) letter = static_cast<char>(random_.next());
    return result;
  }

  Everything::Branch branch(int depth) {
    Everything::Branch result{text(), {}};
    for (auto n = depth == 0 ? 0 : few(); n != 0; --n) result.branches.push_back(branch(depth - 1));
    return result;
  }

  Random random_;
};

TEST(Serialization, AnyValueSurvivesInEveryForm) {
  EXPECT_EQ(fingerprint<Everything>(), fingerprint<EverythingViewed>());
  Everything reused{};
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    const Everything value = Inventor{seed}.everything();
    const std::vector<std::byte> bytes = encode(value);
    decode(bytes, reused);
    ASSERT_TRUE(reused == value) << seed;

    Gather gather{seed % 48};
    encode(value, gather);
    ASSERT_EQ(hex_of(joined(gather)), hex_of(bytes)) << seed;
    const auto viewed = decode<EverythingViewed>(bytes);
    encode(viewed, gather);
    ASSERT_EQ(hex_of(joined(gather)), hex_of(bytes)) << seed;
    ASSERT_EQ(gather.size(), bytes.size());
  }
}

TEST(Serialization, AMessageCutAnywhereIsRefusedAndChangesNothing) {
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    Everything value = Inventor{seed}.everything();
    value.later.reset();
    const std::vector<std::byte> bytes = encode(value);
    const std::size_t before_the_added_field = bytes.size() - 5;
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      if (size == before_the_added_field) continue;
      const std::vector<std::byte> cut{bytes.data(), bytes.data() + size};
      Everything untouched{};
      ASSERT_THAT([&] { decode(cut, untouched); }, FailsWith(Errc::kCorrupt, "ends too soon"));
      ASSERT_TRUE(untouched == Everything{});
    }
  }
}

TEST(Serialization, ADamagedMessageIsRefusedOrIsAnotherValue) {
  int refused = 0;
  for (std::uint64_t seed = 0; seed < 3'000; ++seed) {
    Random random{seed};
    std::vector<std::byte> bytes = encode(Inventor{seed % 50}.everything());
    bytes[random.below(bytes.size())] ^= static_cast<std::byte>(1 << random.below(8));
    try {
      const auto viewed = decode<EverythingViewed>(bytes);
      ASSERT_EQ(encode(viewed), encode(decode<Everything>(bytes))) << seed;
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), Errc::kCorrupt);
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_LT(refused, 2'700);
}

TEST(Serialization, TheWireHoldsValuesAndLengthsInAFixedOrderAndNoPadding) {
  struct Sample {
    test::Padded padded;
    std::string_view text;
    std::vector<std::uint32_t> numbers;
    std::optional<std::int16_t> maybe;
    std::vector<std::string> texts;
  };
  Sample sample{{}, "hi", {1}, -2, {"a"}};
  std::memset(&sample.padded, 0xee, sizeof sample.padded);
  sample.padded.small = 9;
  sample.padded.large = 1.0;
  EXPECT_EQ(hex_of(encode(sample)),
            "09000000000000f03f"
            "020000006869"
            "010000000001000000"
            "01feff"
            "01000000050000000100000061");
  EXPECT_EQ(fingerprint<Sample>(), "{{u8,f64},[u8],[u32],?i16,[[u8]]}");
}

TEST(Serialization, ALongRunIsCopiedWholeHoweverItLiesToItsTarget) {
  constexpr std::size_t kSecondHalf = 16 * kKiB;
  std::vector<std::byte> memory(2 * kSecondHalf);
  for (std::size_t i = 0; i < kSecondHalf; ++i) memory[i] = static_cast<std::byte>(i % 251);
  for (const std::size_t size : {2'047, 2'048, 2'049, 4'096, 10'000}) {
    for (const std::size_t lead : {0, 16, 27, 28, 1'000}) {
      const std::string_view text = as_text(std::span{memory}.first(size));
      const std::span<std::byte> room = std::span{memory}.subspan(kSecondHalf + lead);
      std::ranges::fill(room, std::byte{0xff});
      const std::span<const std::byte> bytes = encode(text, room);
      EXPECT_EQ(decode<std::string_view>(bytes), text) << size << " at " << lead;
      EXPECT_EQ(room[bytes.size()], std::byte{0xff});
    }
  }
}

TEST(Serialization, LargeFieldsArePointedAtAndViewsPointIntoTheMessage) {
  struct Two {
    std::string_view small;
    std::string_view large;
    int last;
  };
  const std::string large(5'000, 'x');
  Gather gather;
  encode(Two{"small", large, 1}, gather);
  ASSERT_EQ(gather.pieces().size(), 3U);
  EXPECT_EQ(as_text(gather.pieces()[1]).data(), large.data());

  const std::vector<std::byte> bytes = joined(gather);
  EXPECT_EQ(decode<Two>(bytes).large.data(), as_text(bytes).data() + 13);
}

TEST(Serialization, AReceivedListOfItemsThatOwnTheirBytesCanBeSentOn) {
  using Item = std::pair<std::string, std::array<int, 100>>;
  const auto bytes =
      encode(std::vector<Item>{{std::string(500, 'a'), {1}}, {std::string(500, 'b'), {2}}});
  Gather gather;
  const auto received = decode<List<Item>>(bytes);
  encode(received, gather);
  EXPECT_TRUE(joined(gather) == bytes);
}

TEST(Serialization, AnAlignedFieldArrivesAlignedOrNotAtAll) {
  struct Sector {
    std::uint8_t first;
    Aligned<std::string_view, 512> data;
  };
  const Buffer buffer{4'096};
  const Sector sector{1, "odd place"};
  const auto arrived = decode<Sector>(encode(sector, buffer.bytes()));
  EXPECT_EQ(arrived.data, "odd place");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(arrived.data.data()) % 512, 0U);
  EXPECT_THAT([&] { decode<Sector>(encode(sector, buffer.bytes().subspan(8))); },
              FailsWith(Errc::kInvalidArgument, "multiple of 512"));
}

TEST(Serialization, AStructHasUpTo64Fields) {
  // NOLINTBEGIN(readability-isolate-declaration)
  struct Wide {
    char a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7, c0, c1, c2, c3, c4, c5, c6,
        c7, d0, d1, d2, d3, d4, d5, d6, d7, e0, e1, e2, e3, e4, e5, e6, e7, f0, f1, f2, f3, f4, f5,
        f6, f7, g0, g1, g2, g3, g4, g5, g6, g7, h0, h1, h2, h3, h4, h5, h6, h7;
  } wide{};
  // NOLINTEND(readability-isolate-declaration)
  wide.h7 = 'z';
  EXPECT_EQ(as_text(encode(wide)), std::string(63, '\0') + 'z');
}

struct Chain {
  std::unique_ptr<Chain> next;
};

TEST(Serialization, DepthIsLimitedBothWays) {
  Chain chain;
  const auto lengthen = [&] { chain = Chain{std::make_unique<Chain>(std::move(chain))}; };
  for (unsigned i = 0; i < kMaxDepth; ++i) lengthen();
  EXPECT_EQ(encoded_size(decode<Chain>(encode(chain))), kMaxDepth + 1);
  lengthen();
  EXPECT_THAT([&] { encode(chain); }, FailsWith(Errc::kInvalidArgument, "more than 100 deep"));
  const std::vector<std::byte> endless(1'000'000, std::byte{1});
  EXPECT_THAT([&] { decode<Chain>(endless); }, FailsWith(Errc::kCorrupt, "more than 100 deep"));
  EXPECT_EQ(fingerprint<Chain>(), "{?^1}");
}

TEST(Serialization, SizeIsLimitedOnTheWireAndInMemory) {
  const Buffer huge{kMaxMessageSize + 1};
  EXPECT_EQ(encoded_size(Bytes{huge.bytes().first(kMaxMessageSize - 4)}), kMaxMessageSize);
  EXPECT_THAT([&] { encoded_size(Bytes{huge.bytes()}); },
              FailsWith(Errc::kInvalidArgument, "limit"));
  EXPECT_THAT([&] { decode<int>(huge.bytes()); }, FailsWith(Errc::kCorrupt, "limit"));
  EXPECT_THAT([&] { encode(1, huge.bytes().first(3)); }, FailsWith(Errc::kInvalidArgument, "room"));

  const auto absent = encode(std::vector<std::optional<char>>(100'000));
  using Bulky = std::vector<std::optional<std::array<char, 100'000>>>;
  EXPECT_THAT([&] { decode<Bulky>(absent); }, FailsWith(Errc::kCorrupt, "rpc::List"));
  EXPECT_THAT([&] { decode<std::vector<double>>(encode(UINT32_MAX)); },
              FailsWith(Errc::kCorrupt, "ends too soon"));
  EXPECT_THAT(
      [&] {
        decode<test::Padded>(encode(std::pair{test::Padded{}, 0.0}));
      },
      FailsWith(Errc::kCorrupt, "8 bytes are left over"));
}

TEST(Serialization, OlderAndNewerVersionsOfAStructReadEachOther) {
  struct OldTag {
    std::string name;
    std::optional<std::string> note;
  };
  struct Old {
    test::Tag<std::string> tag;
    int id;
  };
  struct New {
    test::Tag<std::string> tag;
    int id;
    Added<std::vector<double>> weights;
    Added<OldTag> other;
  };
  struct Rival {
    test::Tag<std::string> tag;
    int id;
    Added<float> weights;
  };
  const New value{{"t", {}, std::int16_t{4}}, 7, std::vector{0.5}, {}};
  EXPECT_EQ(decode<Old>(encode(value)).id, 7);
  New reused = value;
  decode(encode(Old{{}, 8}), reused);
  EXPECT_EQ(reused.id, 8);
  EXPECT_FALSE(reused.weights);

  EXPECT_TRUE(are_compatible(fingerprint<Old>(), fingerprint<New>()));
  EXPECT_TRUE(are_compatible(fingerprint<New>(), fingerprint<Old>()));
  EXPECT_FALSE(are_compatible(fingerprint<New>(), fingerprint<Rival>()));
  EXPECT_FALSE(are_compatible(fingerprint<Old>(), fingerprint<OldTag>()));
}

struct FirstTag {
  static constexpr bool kGrows = true;
  std::string name;
  std::optional<std::string> note;
};

TEST(Serialization, AStructWithinAMessageGrowsToo) {
  using Newer = std::vector<test::Tag<std::string>>;
  const auto older = decode<std::vector<FirstTag>>(encode(Newer{{"a", {}, 1}, {"b", "c", 2}}));
  EXPECT_EQ(older.at(1).note, "c");
  EXPECT_TRUE((decode<Newer>(encode(older)) == Newer{{"a", {}, {}}, {"b", "c", {}}}));
  EXPECT_TRUE(are_compatible(fingerprint<Newer>(), fingerprint<std::vector<FirstTag>>()));
}

}  // namespace
}  // namespace pippin::rpc
