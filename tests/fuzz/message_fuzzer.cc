// Any bytes are either refused as corrupt, or are a message that reads the same through views as
// into strings and vectors, and survives being encoded and decoded again.

#include <cstdlib>

#include "tests/rpc/everything.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  namespace rpc = pippin::rpc;
  using pippin::test::Everything;
  const std::vector<std::byte> bytes{data, data + size};
  Everything owned{};
  try {
    rpc::decode(bytes, owned);
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kCorrupt) throw;
    return 0;
  }
  const std::vector<std::byte> again = rpc::encode(owned);
  if (rpc::encode(rpc::decode<pippin::test::EverythingViewed>(bytes)) != again ||
      rpc::encode(rpc::decode<Everything>(again)) != again) {
    std::abort();
  }
  return 0;
}
