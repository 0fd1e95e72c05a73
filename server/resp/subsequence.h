#pragma once

#include "server/resp/call.h"

namespace pippin::serve::resp {

/// Answers LCS, as its options ask.
void reply_with_subsequence(Call& call, std::string_view one, std::string_view other);

}  // namespace pippin::serve::resp
