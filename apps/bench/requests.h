#pragma once

#include <string>
#include <vector>

#include "server/buffer.h"

namespace pippin::bench {

/// Writes a cache client's requests for numbered keys, and the replies that a correct server gives.
/// A key is `key:` and twelve digits, as in redis-benchmark. Each value starts with its key.
class RequestWriter {
 public:
  enum class Protocol { kResp, kMemcached };

  static constexpr std::size_t kKeySize = 16;

  RequestWriter(Protocol protocol, std::size_t value_size);

  /// For memcached, consecutive gets are merged into one multi-key get, which memcached serves far
  /// faster.
  void get(std::uint64_t key, serve::Buffer& requests, serve::Buffer& replies) const;
  void set(std::uint64_t key, serve::Buffer& requests, serve::Buffer& replies) const;

 private:
  /// A message template, and the offsets at which the key's digits go.
  struct Form {
    explicit Form(std::string with_keys);
    void write(const char* digits, serve::Buffer& out) const;

    std::string text;
    std::vector<std::size_t> places;
  };

  static void write(std::uint64_t key, const Form& request, const Form& reply,
                    serve::Buffer& requests, serve::Buffer& replies);

  std::vector<Form> forms_;  // A get, its reply, a set, its reply, and an extra key for a get.
};

}  // namespace pippin::bench
