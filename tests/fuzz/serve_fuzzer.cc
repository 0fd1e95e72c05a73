#include <pippin/pippin.h>

#include "server/resp/call.h"
#include "server/resp/dump.h"
#include "tests/apps/serve/protocol_sessions.h"

namespace serve = pippin::serve;
using pippin::kKiB;
using pippin::kMiB;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input{reinterpret_cast<const char*>(data), size};
  pippin::run({.cores = 1, .simulation_seed = 1}, [&] {
    serve::Server server{{.max_value = kKiB, .max_unread = kKiB},
                         pippin::kv::Store::open("sim://", {.memory = kMiB, .cache_bytes = 0})};
    serve::resp::Session redis{server};
    pippin::test::converse(redis, input, 1 + size % 50);
    serve::memcached::Session memcached{server};
    pippin::test::converse(memcached, input, 1 + size % 50);
  });
  try {
    serve::resp::restore_from(serve::resp::sealed(std::string{input}), kMiB);
  } catch (const serve::resp::Refusal&) {
    // That is the answer to most.
  }
  return 0;
}
