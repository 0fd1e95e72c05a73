#include "apps/ycsb/workload/records.h"

#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "apps/ycsb/workload/key_names.h"
#include "tests/apps/ycsb/helpers.h"

namespace pippin::ycsb {
namespace {

using testing::ElementsAre;

std::string name(std::uint64_t record, bool hashed, std::size_t padding) {
  KeyNames names{hashed, padding};
  Block<std::uint64_t> records{};
  Block<ShortKey> keys;
  records.at(record % kBlockSize) = record;
  names.name(records, keys);
  const ShortKey& key = keys.at(record % kBlockSize);
  std::string spare;
  return std::string{names.pad(key, spare)};
}

Records records_with(std::initializer_list<std::string_view> assignments) {
  return Records{workload_with(assignments).fields};
}

std::set<std::size_t> field_lengths(const Records& records) {
  std::set<std::size_t> lengths;
  std::string spare;
  for (std::uint32_t dice = 0; dice < 1000; ++dice) {
    lengths.insert(records.make_field("key", dice, spare).bytes.size());
  }
  return lengths;
}

TEST(KeyNames, HashedKeysAreThoseOfYcsb) {
  EXPECT_EQ(name(0, true, 1), "user6284781860667377211");
  EXPECT_EQ(name(1, true, 1), "user8517097267634966620");
}

TEST(KeyNames, TheShortenedHashIsFnvOfAllEightBytes) {
  Random random{1};
  for (int i = 0; i < 1000; ++i) {
    const std::uint64_t number = random.bits() >> 24;
    std::uint64_t hash = 0xCBF29CE484222325;
    for (int shift = 0; shift < 64; shift += 8) {
      hash = (hash ^ (number >> shift & 0xFF)) * 1'099'511'628'211;
    }
    ASSERT_EQ(scramble(number), std::abs(static_cast<std::int64_t>(hash)));
  }
}

TEST(KeyNames, NumbersOfEveryLengthAreSpelledWithEveryPadding) {
  Random random{1};
  for (const std::size_t padding : {0, 1, 8, 16, 17, 18, 19, 20, 1020}) {
    for (std::uint64_t power = 1; power <= 1'000'000'000'000'000'000; power *= 10) {
      for (const std::uint64_t number : {power - 1, power, random.below(9 * power)}) {
        ASSERT_EQ(name(number, false, padding), fmt::format("user{:0{}}", number, padding));
      }
    }
  }
  for (std::uint64_t four = 0; four < 10'000; ++four) {
    ASSERT_EQ(name(four * 10'001, false, 1), fmt::format("user{}", four * 10'001));
  }
}

TEST(Records, AnUpdateChangesOnlyItsField) {
  const Records records = records_with({"fieldcount=3", "fieldlength=2"});
  std::string next;
  EXPECT_TRUE(records.apply({1, "XY"}, "aabbcc", next));
  EXPECT_EQ(next, "aaXYcc");
  EXPECT_FALSE(records.apply({1, "XY"}, "aabb", next));
}

TEST(Records, AFieldOfVaryingLengthCanGrowAndShrink) {
  const Records records = records_with({"fieldcount=3", "fieldlengthdistribution=uniform"});
  std::string spare;
  std::string value{records.make("key", 1, spare)};
  for (const FieldUpdate update : {FieldUpdate{2, "c"}, {0, ""}, {1, "long"}, {0, "aa"}}) {
    std::string next;
    ASSERT_TRUE(records.apply(update, value, next));
    value = next;
  }
  using namespace std::string_literals;
  EXPECT_EQ(value, "\2\0\0\0aa\4\0\0\0long\1\0\0\0c"s);
  EXPECT_FALSE(records.apply({2, "x"}, value.substr(0, value.size() - 1), spare));
}

TEST(Records, LengthsFollowTheirDistribution) {
  for (const std::string name : {"uniform", "zipfian"}) {
    const Records records = records_with(
        {"fieldlengthdistribution=" + name, "fieldcount=100", "minfieldlength=3", "fieldlength=5"});
    EXPECT_THAT(field_lengths(records), ElementsAre(3, 4, 5));
    EXPECT_NEAR(records.mean_size(), name == "uniform" ? 800 : 764, 3);
  }
  Fields fields = workload_with({"fieldlengthdistribution=uniform"}).fields;
  fields.lengths = Fields::kHistogram;
  fields.histogram = {{8, 3}, {40, 4}};
  EXPECT_THAT(field_lengths(Records{fields}), ElementsAre(8, 40));
  EXPECT_NEAR(Records{fields}.mean_size(), 10 * (16 + 4), 4);
}

TEST(Records, VerifiableValuesAreThoseOfYcsb) {
  const Records records = records_with({"dataintegrity=true", "fieldcount=2", "fieldlength=30"});
  std::string spare;
  EXPECT_EQ(records.make("user1", 0, spare),
            "user1:field0:-1268391216:95720user1:field1:-1268391185:45162");
}

TEST(Records, VerificationNoticesAnyChangedByteAndAnotherKeysValue) {
  const Records records = records_with({"dataintegrity=true", "fieldlength=20"});
  std::string spare;
  const std::string value{records.make("user1", 0, spare)};
  EXPECT_TRUE(records.verify("user1", value, 7, spare));
  EXPECT_FALSE(records.verify("user2", value, 7, spare));
  for (std::size_t i = 0; i < value.size(); ++i) {
    std::string changed = value;
    changed[i] ^= 1;
    ASSERT_FALSE(records.verify("user1", changed, 7, spare));
  }
}

TEST(Records, AReadOfOneFieldVerifiesOnlyThatField) {
  const Records records = records_with({"dataintegrity=true", "readallfields=false"});
  std::string spare;
  std::string value{records.make("user1", 0, spare)};
  value.front() ^= 1;
  EXPECT_FALSE(records.verify("user1", value, 0, spare));
  EXPECT_TRUE(records.verify("user1", value, 0xFFFF'FFFF, spare));
}

}  // namespace
}  // namespace pippin::ycsb
