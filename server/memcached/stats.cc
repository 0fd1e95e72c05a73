#include <unistd.h>

#include "server/memcached/request.h"

namespace pippin::serve::memcached {
namespace {

/// The memcached release whose replies the server imitates. Clients choose what to send by this
/// version.
constexpr std::string_view kMemcachedVersion = "1.6.18";

void add_stat(Call& call, std::string_view name, const auto& value) {
  call.out.append("STAT ", name, ' ', value, kEnd);
}

void add_general_stats(Call& call) {
  const Server& server = call.server;
  const Counters counters = server.counters();
  add_stat(call, "pid", ::getpid());
  add_stat(call, "uptime", server.uptime_seconds());
  add_stat(call, "time", call.keys.now() / 1000);
  add_stat(call, "version", kMemcachedVersion);
  add_stat(call, "pippin_version", PIPPIN_VERSION);
  add_stat(call, "pointer_size", 64);
  add_stat(call, "max_connections", server.settings().max_connections);
  add_stat(call, "curr_connections", server.connections.load());
  add_stat(call, "total_connections", counters.accepted);
  add_stat(call, "rejected_connections", counters.turned_away);
  add_stat(call, "cmd_get", counters.hits + counters.misses);
  add_stat(call, "get_hits", counters.hits);
  add_stat(call, "get_misses", counters.misses);
  add_stat(call, "limit_maxbytes", server.store().description().memory);
  add_stat(call, "threads", core_count());
  add_stat(call, "bytes", server.core_state().keyspace().used_memory());
  add_stat(call, "curr_items", server.store().size());
  add_stat(call, "evictions", server.store().statistics().evicted);
}

void report_stats(Call& call) {
  const std::string_view group = call.words.size() > 1 ? call.words[1] : "";
  if (group.empty()) {
    add_general_stats(call);
  } else if (group == "settings") {
    add_stat(call, "maxbytes", call.server.store().description().memory);
    add_stat(call, "maxconns", call.server.settings().max_connections);
    add_stat(call, "evictions", call.server.store().description().evicts ? "on" : "off");
    add_stat(call, "item_size_max", call.server.settings().max_value);
  } else if (group != "items" && group != "slabs") {  // These two groups are valid, but empty.
    throw Complaint{"ERROR"};
  }
  call.reply("END");
}

void set_verbosity(Call& call) {
  Call::number(call.words[1]);
  call.reply("OK");
}

}  // namespace

std::vector<Command> server_commands() {
  return {
      {"stats", report_stats},
      {"version", [](Call& call) { call.out.append("VERSION ", kMemcachedVersion, kEnd); }},
      {"verbosity", set_verbosity, Command::Shape::kPlain, 2, 3},
      {"quit", [](Call& /*call*/) {}},
  };
}

}  // namespace pippin::serve::memcached
