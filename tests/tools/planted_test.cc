// Not a test of Pippin: test_scripts.py runs it, and expects tests/count to get these right.

#include <cstdlib>

#include <gtest/gtest.h>

namespace {

TEST(Planted, Passes) { EXPECT_EQ(1, 1); }
TEST(Planted, Fails) { EXPECT_EQ(1, 2); }
TEST(Planted, FailsToo) { EXPECT_EQ(1, 3); }
TEST(Planted, Skips) { GTEST_SKIP() << "for a reason"; }
TEST(Crash, Aborts) { std::abort(); }

}  // namespace
