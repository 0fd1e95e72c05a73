#include <unistd.h>

#include <pippin/size.h>

#include "base/text.h"
#include "server/resp/call.h"

// The commands that report on the server.
namespace pippin::serve::resp {
namespace {

using Facts = std::vector<std::pair<std::string, std::string>>;

std::pair<std::string, std::string> fact(std::string name, const auto& value) {
  return {std::move(name), fmt::format("{}", value)};
}

const char* eviction_policy(const Server& server) {
  return server.store().description().evicts ? "allkeys-lru" : "noeviction";
}

Facts server_facts(Call& call) {
  const Server& server = call.session.server_;
  const runtime::Staging staging = server.stages().here().staging();
  return {fact("redis_version", kRedisVersion),
          fact("pippin_version", PIPPIN_VERSION),
          fact("redis_mode", "standalone"),
          fact("arch_bits", 64),
          fact("process_id", ::getpid()),
          fact("uptime_in_seconds", server.uptime_seconds()),
          fact("fabric", server.store().description().fabric),
          fact("cores", core_count()),
          fact("back_cores", staging.back_cores),
          fact("hot_keys", staging.hot_keys),
          fact("back_ways", staging.back_ways)};
}

Facts client_facts(Call& call) {
  const Server& server = call.session.server_;
  return {fact("connected_clients", server.connections.load()),
          fact("maxclients", server.settings().max_connections), fact("blocked_clients", 0)};
}

Facts memory_facts(Call& call) {
  const Server& server = call.session.server_;
  const std::uint64_t used = server.core_state().keyspace().used_memory();
  return {fact("used_memory", used),
          fact("used_memory_human", fmt::format("{:.2f}M", static_cast<double>(used) / kMiB)),
          fact("maxmemory", server.store().description().memory),
          fact("maxmemory_policy", eviction_policy(server))};
}

Facts statistics_facts(Call& call) {
  const Counters counters = call.session.server_.counters();
  const kv::Statistics store = call.session.server_.store().statistics();
  return {fact("total_connections_received", counters.accepted),
          fact("total_commands_processed", counters.commands),
          fact("rejected_connections", counters.turned_away),
          fact("expired_keys", store.expired),
          fact("evicted_keys", store.evicted),
          fact("keyspace_hits", counters.hits),
          fact("keyspace_misses", counters.misses)};
}

Facts keyspace_facts(Call& call) {
  std::map<unsigned, std::pair<std::size_t, std::size_t>> counts;
  call.keys.for_each([&](std::string_view stored, const Entry& entry) {
    if (const std::optional<Name> name = Name::of(stored)) {
      ++counts[name->database].first;
      counts[name->database].second += entry.expiry != 0 ? 1 : 0;
    }
  });
  Facts facts;
  for (const auto& [database, count] : counts) {
    facts.emplace_back(fmt::format("db{}", database),
                       fmt::format("keys={},expires={},avg_ttl=0", count.first, count.second));
  }
  return facts;
}

void inform(Call& call) {
  constexpr std::array<std::pair<std::string_view, Facts (*)(Call&)>, 8> kSections{{
      {"Server", server_facts},
      {"Clients", client_facts},
      {"Memory", memory_facts},
      {"Persistence",
       [](Call&) {
         return Facts{fact("loading", 0), fact("aof_enabled", 0)};
       }},
      {"Stats", statistics_facts},
      {"Replication",
       [](Call&) {
         return Facts{fact("role", "master"), fact("connected_slaves", 0)};
       }},
      {"Cluster", [](Call&) { return Facts{fact("cluster_enabled", 0)}; }},
      {"Keyspace", keyspace_facts},
  }};
  const auto names = [&](std::string_view word) {
    return std::ranges::any_of(call.args.subspan(1), [=](auto arg) { return spells(arg, word); });
  };
  std::string text;
  for (const auto& [title, facts_of] : kSections) {
    // Keyspace is not a default section: clients send INFO as they connect, and counting the keys
    // takes a full scan.
    const bool is_usual = title != "Keyspace" && (call.args.size() == 1 || names("default"));
    if (!is_usual && !names(to_lower(title)) && !names("all") && !names("everything")) continue;
    text += fmt::format("{}# {}\r\n", text.empty() ? "" : "\r\n", title);
    for (const auto& [name, value] : facts_of(call)) text += fmt::format("{}:{}\r\n", name, value);
  }
  call.reply.prose(text);
}

void get_config(Call& call) {
  const Server& server = call.session.server_;
  const Settings& settings = server.settings();
  Facts facts{fact("appendonly", "no"),
              fact("cluster-enabled", "no"),
              fact("databases", kDatabases),
              fact("maxclients", settings.max_connections),
              fact("maxmemory", server.store().description().memory),
              fact("maxmemory-policy", eviction_policy(server)),
              fact("notify-keyspace-events", ""),
              fact("proto-max-bulk-len", settings.max_value),
              fact("save", ""),
              fact("timeout", settings.idle_timeout / std::chrono::seconds{1})};
  std::erase_if(facts, [&](const auto& each) {
    return std::ranges::none_of(call.args.subspan(2),
                                [&](auto arg) { return matches(to_lower(arg), each.first); });
  });
  call.reply.map(facts.size());
  for (const auto& [name, value] : facts) {
    call.reply.bulk(name);
    call.reply.bulk(value);
  }
}

std::vector<const Command*> commands_under(std::string_view parent) {
  std::vector<const Command*> found;
  for (const Command& command : all_commands()) {
    const std::size_t bar = command.name.find('|');
    if (parent == (bar == std::string_view::npos ? "" : command.name.substr(0, bar)))
      found.push_back(&command);
  }
  return found;
}

void describe_command(Writer& reply, const Command* command) {
  if (command == nullptr) return reply.null();
  reply.array(10);
  reply.bulk(command->name);
  reply.integer(command->arity);
  const unsigned access = command->traits & (Command::kReads | Command::kWrites);
  reply.set(access != 0 ? 1 : 0);
  if (access != 0) reply.status(access == Command::kReads ? "readonly" : "write");
  for (const int place : {command->keys.first, command->keys.last, command->keys.step})
    reply.integer(place);
  for (int unused = 0; unused < 3; ++unused) reply.set(0);  // Categories, tips and key specs.
  const std::vector<const Command*> subcommands = commands_under(command->name);
  reply.array(subcommands.size());
  for (const Command* const subcommand : subcommands) describe_command(reply, subcommand);
}

void describe_commands(Call& call) {
  std::vector<const Command*> commands;
  for (std::size_t arg = 2; arg < call.args.size(); ++arg)
    commands.push_back(find_command(call.args[arg]));
  if (commands.empty()) commands = commands_under("");
  call.reply.array(commands.size());
  for (const Command* const command : commands) describe_command(call.reply, command);
}

void list_commands(Call& call) {
  call.reply.array(all_commands().size());
  for (const Command& command : all_commands()) call.reply.bulk(command.name);
}

void get_time(Call& call) {
  using std::chrono::microseconds;
  const std::int64_t now = std::chrono::system_clock::now().time_since_epoch() / microseconds{1};
  call.reply.array(2);
  call.reply.bulk(std::to_string(now / 1'000'000));
  call.reply.bulk(std::to_string(now % 1'000'000));
}

void get_role(Call& call) {
  call.reply.array(3);
  call.reply.bulk("master");
  call.reply.integer(0);
  call.reply.array(0);
}

void count_replicas(Call& call) {
  call.integer(1);
  if (to_integer(call.args[2], "timeout is not an integer or out of range") < 0)
    refuse("timeout is negative");
  call.reply.integer(0);
}

void deny_cluster(Call& /*call*/) { refuse("This instance has cluster support disabled"); }

}  // namespace

void list_subcommands(Call& call) {
  const std::string_view name = call.command.name;
  const std::vector<const Command*> subcommands = commands_under(name.substr(0, name.find('|')));
  call.reply.array(subcommands.size());
  for (const Command* const command : subcommands) {
    std::string words = to_upper(command->name);
    std::ranges::replace(words, '|', ' ');
    call.reply.status(words);
  }
}

std::vector<Command> server_commands() {
  return {
      {"info", -1, inform},
      family("config"),
      {"config|get", -3, get_config},
      {"config|help", 2, list_subcommands},
      {"command", -1, describe_commands, Command::kHasSubcommands},
      {"command|info", -2, describe_commands},
      {"command|count", 2, [](Call& call) { call.reply.integer(commands_under("").size()); }},
      {"command|list", 2, list_commands},
      {"command|docs", -2, [](Call& call) { call.reply.map(0); }},
      {"command|help", 2, list_subcommands},
      {"time", 1, get_time},
      {"role", 1, get_role},
      {"wait", 3, count_replicas},
      {"cluster", -2, deny_cluster},
  };
}

}  // namespace pippin::serve::resp
