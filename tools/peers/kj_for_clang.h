#pragma once

#include <kj/string.h>

// Cap'n Proto 0.9 counts on C++20 to reverse these, which clang 16 no longer does. Include it
// first.
#ifdef __clang__
namespace kj {
inline bool operator==(const char* one, const StringPtr& other) { return other == StringPtr{one}; }
inline bool operator!=(const char* one, const StringPtr& other) { return other != StringPtr{one}; }
}  // namespace kj
#endif
