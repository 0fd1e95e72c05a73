#pragma once

#include <string>

#include <gmock/gmock.h>

#include <pippin/error.h>

namespace pippin::test {

/// Matches a callable that throws an `Error` of `code` whose message contains `text`.
inline auto FailsWith(Errc code, const std::string& text) {  // NOLINT(*-identifier-naming)
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, make_error_code(code)),
                     testing::Property(&Error::what, testing::HasSubstr(text))));
}

}  // namespace pippin::test
