#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <vector>

#include <gmock/gmock.h>

#include <pippin/histogram.h>
#include <pippin/size.h>

#include "base/fail.h"
#include "base/hash.h"
#include "base/mapping.h"
#include "base/random.h"
#include "base/spsc_ring.h"
#include "tests/support/expect_error.h"

namespace pippin {
namespace {

using test::FailsWith;

TEST(Hash, IsXxh3AtEverySize) {
  std::string text;
  for (char letter = 0; letter < 100; text += letter++) {
    EXPECT_EQ(hash_of(text), XXH3_64bits(text.data(), text.size())) << text.size();
    EXPECT_EQ(hash_of(text, 7), XXH3_64bits_withSeed(text.data(), text.size(), 7)) << text.size();
  }
}

TEST(Text, ComesBeforeAnotherAsItsUnsignedBytesDo) {
  std::vector<std::string> texts;
  for (const std::size_t size : {1, 15, 16, 17, 24}) {
    for (std::size_t at = 0; at < size; ++at) {
      for (const char letter : {'\0', 'm', '\xff'}) texts.emplace_back(size, 'm')[at] = letter;
    }
  }
  for (const std::string& one : texts) {
    for (const std::string& other : texts) ASSERT_EQ(comes_before(one, other), one < other);
  }
}

#ifdef __x86_64__
TEST(Hash, LeavesTheUpperHalvesOfTheVectorRegistersUnused) {
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(0xd, 1, &features, &unused, &unused, &unused);
  if ((features & 4) == 0) GTEST_SKIP() << "this processor does not say which registers are in use";
  const std::string text(1'000, 'x');
  const std::uint64_t hash = hash_of_any(text, 0);
  unsigned in_use = 0;
  asm volatile("xgetbv" : "=a"(in_use), "=d"(unused) : "c"(1) : "memory");
  EXPECT_EQ(in_use & 4, 0U);
  EXPECT_EQ(hash, XXH3_64bits(text.data(), text.size()));
}
#endif

TEST(Size, IsReadAsPeopleWriteIt) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("100 B"), 100U);
  EXPECT_EQ(parse_size("512MiB"), 512 * kMiB);
  EXPECT_EQ(parse_size("4G"), 4 * kGiB);
  EXPECT_EQ(parse_size("4gb"), 4 * kGiB);
  EXPECT_EQ(parse_size("4Gi"), 4 * kGiB);
  EXPECT_EQ(parse_size(" 1.5 kib\r\n"), 1536U);
}

TEST(Size, NonsenseIsRefusedByName) {
  for (const char* text : {"", "G", "-1G", "4X", "4GG", "4iB", "1,5G", "1e3", "nan", "0x10"}) {
    EXPECT_THAT([&] { parse_size(text); }, FailsWith(Errc::kInvalidArgument, quote(text)));
  }
  EXPECT_THAT([] { parse_size("9000P"); }, FailsWith(Errc::kInvalidArgument, "limit"));
  EXPECT_THAT([] { parse_size("inf"); }, FailsWith(Errc::kInvalidArgument, "inf"));
}

TEST(Size, WhatIsFormattedReadsBackToWithinItsRounding) {
  Random random{1};
  for (int i = 0; i < 10'000; ++i) {
    const std::uint64_t bytes = random.next() >> (12 + random.below(52));
    EXPECT_NEAR(parse_size(format_size(bytes)), bytes, bytes * 0.05) << format_size(bytes);
  }
}

TEST(Quote, UsersTextCannotBreakAMessage) {
  EXPECT_EQ(quote("a\"b\n\x1b[2J"), R"("a\"b\n\x1b[2J")");
  EXPECT_LT(quote(std::string(100'000, 'x')).size(), 300U);
}

TEST(Errors, CarryTheirCodeAndExactlyTheirMessage) {
  const Error error{Errc::kFull, "no room"};
  const std::system_error& base = error;
  EXPECT_EQ(base.code(), Errc::kFull);
  EXPECT_STREQ(base.what(), "no room");
}

TEST(Histograms, PercentilesAreWithinTheStatedErrorOfTheTrueOnes) {
  Random random{2};
  std::vector<std::uint64_t> values;
  Histogram whole;
  Histogram half;
  for (int i = 0; i < 20'000; ++i) {
    values.push_back(random.next() >> (24 + random.below(40)));
    (i % 2 == 0 ? whole : half).record(values.back());
  }
  whole += half;
  std::ranges::sort(values);
  for (const int percent : {1, 25, 50, 90, 99, 100}) {
    const std::uint64_t exact = values[values.size() * percent / 100 - 1];
    EXPECT_GE(whole.percentile(percent), exact);
    EXPECT_LE(whole.percentile(percent), exact + exact / 64);
  }
  EXPECT_EQ(whole.min(), values.front());
  EXPECT_EQ(whole.count_up_to(100), std::ranges::upper_bound(values, 100U) - values.begin());
}

TEST(Histograms, TakeNothingAndTheLargestValue) {
  Histogram histogram;
  EXPECT_EQ(histogram.percentile(99), 0U);
  histogram.record(UINT64_MAX);
  EXPECT_EQ(histogram.percentile(50), UINT64_MAX);
}

TEST(Ring, KeepsOrderAndRefusesWhenFull) {
  SpscRing<int, 4> ring;
  int pushed = 0;
  for (int popped = 0; popped < 20; ++popped) {
    for (; ring.vacancy() != nullptr; ring.push()) *ring.vacancy() = pushed++;
    ASSERT_EQ(pushed - popped, 4);
    ASSERT_EQ(*ring.front(), popped);
    ring.pop();
  }
}

TEST(Mappings, OfHugePagesAreAlignedToThem) {
  const Mapping mapping = Mapping::of_huge_pages(kHugePage + 1);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(mapping.data()) % kHugePage, 0U);
  EXPECT_EQ(mapping.size(), 2 * kHugePage);
  EXPECT_EQ(mapping.bytes().back(), std::byte{0});
}

}  // namespace
}  // namespace pippin
