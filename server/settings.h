#pragma once

#include <string>

#include <pippin/kv/store.h>
#include <pippin/runtime/runtime.h>

#include "base/bytes.h"
#include "runtime/staging/stages.h"

namespace pippin::serve {

/// The settings of `pippin serve`. docs/serve.md explains each.
struct Settings {
  // Where to listen. Each may be empty.
  std::string resp{};
  std::string memcached{};
  std::string memcached_udp{};
  std::string rpc{};

  std::string password{};
  bool open_udp = false;

  std::size_t max_connections = 20'000;
  std::size_t max_value = kv::kMaxValueSize;
  std::size_t max_request = 128 * kMiB;
  std::size_t max_unread = 256 * kMiB;
  Duration idle_timeout{};

  std::string fabric = "shm://";
  kv::Options store{.index = "hash"};
  runtime::Stages::Options stages{};
};

}  // namespace pippin::serve
