#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin::kv {
namespace {

struct Purse {
  std::string owner;
  std::vector<std::int64_t> coins;
};

struct LaterPurse {
  std::string owner;
  std::vector<std::int64_t> coins;
  rpc::Added<bool> frozen;
};

TEST(TypedValues, AreWrittenChangedAndReadAloneAndInTransactions) {
  test::on_one_core([] {
    const auto store = Store::open("shm://", {.memory = 64 << 20});
    const Typed<Purse> purses{store};
    EXPECT_FALSE(purses.update("a", {}));
    EXPECT_TRUE(purses.insert("a", {"ash", {1}}));
    purses.modify("a", [](std::optional<Purse> old) {
      old->coins.push_back(2);
      return *old;
    });
    store.transact([&](Transaction& it) { purses.put(it, "b", purses.get(it, "a").value()); });
    EXPECT_THAT(purses.get("b")->coins, testing::ElementsAre(1, 2));
    EXPECT_TRUE(purses.erase("b"));
    EXPECT_FALSE(purses.get("b"));
  });
}

TEST(TypedValues, OpenAsLaterVersionsOfTheirTypeAndAsNoOtherType) {
  test::on_one_core([] {
    const auto store = Store::open("shm://", {.memory = 64 << 20});
    Typed<Purse>{store}.put("old", {"ash", {}});
    Typed<LaterPurse>{store}.put("new", {"elm", {}, true});
    EXPECT_FALSE(Typed<LaterPurse>{store}.get("old")->frozen);
    EXPECT_EQ(Typed<Purse>{store}.get("new")->owner, "elm");
    EXPECT_THAT([&] { Typed<int>{store}.get("old"); }, test::FailsWith(Errc::kIncompatible, "i32"));
    store.put("plain", "text");
    EXPECT_THAT([&] { Typed<int>{store}.get("plain"); },
                test::FailsWith(Errc::kIncompatible, "read it as bytes"));
  });
}

TEST(TypedValues, AreReadHoweverMuchTheyExpand) {
  using Sparse = std::vector<std::optional<std::string>>;
  EXPECT_EQ(Typed<Sparse>::decode(Typed<Sparse>::encode(Sparse(450'000))).size(), 450'000U);
}

TEST(TypedValues, KeepTheirFormat) {
  EXPECT_EQ(Typed<std::uint16_t>::encode(0x4241),
            "\xf0PT\x01\xa4\xc3\xa7\xba"
            "AB");
}

}  // namespace
}  // namespace pippin::kv
