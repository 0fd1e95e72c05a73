#include "server/resp/call.h"

// The commands that concern the connection itself.
namespace pippin::serve::resp {
namespace {

void log_in(Session& session, std::string_view user, std::string_view password) {
  const Server& server = session.server_;
  if (user != "default" || (!server.settings().password.empty() && !server.is_password(password)))
    throw Refusal{"WRONGPASS invalid username-password pair or user is disabled."};
  session.is_unauthenticated_ = false;
}

void authenticate(Call& call) {
  if (call.args.size() > 3) refuse_syntax();
  if (call.args.size() == 2 && call.session.server_.settings().password.empty()) {
    refuse(
        "AUTH <password> called without any password configured for the default user. Are you sure "
        "your configuration is correct?");
  }
  log_in(call.session, call.args.size() == 3 ? call.args[1] : "default", call.args.back());
  call.reply.ok();
}

/// Validates text that will appear in a line of CLIENT LIST.
std::string_view checked_label(std::string_view text, std::string_view what) {
  constexpr std::size_t kLongest = 1024;
  if (std::ranges::any_of(text, [](char letter) { return letter < '!' || letter > '~'; }))
    refuse(fmt::format("{} cannot contain spaces, newlines or special characters.", what));
  if (text.size() > kLongest)
    refuse(fmt::format("{} cannot be longer than {} bytes.", what, kLongest));
  return text;
}

void greet(Call& call) {
  Session& session = call.session;
  const std::int64_t version =
      call.args.size() == 1
          ? call.reply.version
          : to_integer(call.args[1], "Protocol version is not an integer or out of range");
  if (version != 2 && version != 3) throw Refusal{"NOPROTO unsupported protocol version"};
  std::size_t user = 0;
  std::string_view name = session.name;
  for (std::size_t arg = 2; arg < call.args.size(); ++arg) {
    if (call.is(arg, "auth") && arg + 2 < call.args.size()) {
      user = arg + 1;
      arg += 2;
    } else if (call.is(arg, "setname") && arg + 1 < call.args.size()) {
      name = checked_label(call.args[++arg], "Client names");
    } else {
      refuse(fmt::format("Syntax error in HELLO option '{}'", call.args[arg].substr(0, 128)));
    }
  }
  if (user != 0) log_in(session, call.args[user], call.args[user + 1]);
  if (session.is_unauthenticated_) {
    throw Refusal{
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
        "protocol version at the same time"};
  }
  session.name = std::string{name};

  Writer& reply = call.reply;
  reply.version = static_cast<int>(version);
  reply.map(7);
  for (const char* const word : {"server", "redis", "version", kRedisVersion, "proto"})
    reply.bulk(word);
  reply.integer(version);
  reply.bulk("id");
  reply.integer(session.id);
  for (const char* const word : {"mode", "standalone", "role", "master", "modules"})
    reply.bulk(word);
  reply.array(0);
}

void ping(Call& call) {
  if (call.args.size() > 2) throw Refusal{wrong_arity("ping")};
  call.args.size() == 1 ? call.reply.status("PONG") : call.reply.bulk(call.args[1]);
}

void select_database(Call& call) {
  call.session.database = call.database(1);
  call.reply.ok();
}

void quit(Call& call) {
  call.session.is_over_ = true;
  call.reply.ok();
}

void reset(Call& call) {
  Session& session = call.session;
  session.queue.reset();
  session.watched.clear();
  session.name.clear();
  session.database = 0;
  session.is_unauthenticated_ = !session.server_.settings().password.empty();
  call.reply.version = 2;
  call.reply.status("RESET");
}

void set_name(Call& call) {
  call.session.name = checked_label(call.args[2], "Client names");
  call.reply.ok();
}

void get_name(Call& call) {
  call.session.name.empty() ? call.reply.null() : call.reply.bulk(call.session.name);
}

void set_info(Call& call) {
  if (!call.is(2, "lib-name") && !call.is(2, "lib-ver"))
    refuse(fmt::format("Unrecognized option '{}'", call.args[2].substr(0, 128)));
  (call.is(2, "lib-name") ? call.session.library : call.session.library_version) =
      checked_label(call.args[3], call.args[2]);
  call.reply.ok();
}

void list_clients(Call& call) {
  if (call.args.size() > 2) refuse_syntax();
  std::vector<std::string> of_core(core_count());
  on_each_core([&] {
    for (const Client& each : call.session.server_.core_state().connections)
      of_core[this_core()] += each.describe();
  });
  std::string all;
  for (const std::string& lines : of_core) all += lines;
  call.reply.prose(all);
}

/// Accepts ON or OFF for a feature that this server does not have, and ignores the choice.
void accept_switch(Call& call) {
  if (!call.is(2, "on") && !call.is(2, "off")) refuse_syntax();
  call.reply.ok();
}

void begin_transaction(Call& call) {
  if (call.session.queue) refuse("MULTI calls can not be nested");
  call.session.queue = Session::Queue{};
  call.reply.ok();
}

void discard(Call& call) {
  if (!call.session.queue) refuse("DISCARD without MULTI");
  call.session.queue.reset();
  call.session.watched.clear();
  call.reply.ok();
}

void watch(Call& call) {
  auto& watched = call.session.watched;
  if (call.session.queue) refuse("WATCH inside MULTI is not allowed");
  if (watched.size() + call.args.size() - 1 > kv::kMaxTransactionKeys)
    refuse(fmt::format("a client may watch up to {} keys", kv::kMaxTransactionKeys));
  for (const std::string_view key : call.all_keys()) watched.emplace(key, call.keys.mark(key));
  call.reply.ok();
}

void unwatch(Call& call) {
  call.session.watched.clear();
  call.reply.ok();
}

void run_transaction(Call& call) {
  Session& session = call.session;
  if (!session.queue) refuse("EXEC without MULTI");
  const Session::Queue queue = std::move(*session.queue);
  session.queue.reset();
  const auto watched = std::exchange(session.watched, {});
  if (queue.is_spoilt) throw Refusal{"EXECABORT Transaction discarded because of previous errors."};

  std::vector<std::vector<std::string_view>> commands;
  std::vector<std::string_view> expected;
  for (const auto& [command, words] : queue.items) {
    const Arguments args = commands.emplace_back(words.begin(), words.end());
    if ((command->traits & Command::kWrites) == 0) continue;
    const Call queued{session, call.core_state, call.keys, *command, args};
    std::ranges::copy(queued.all_keys(), std::back_inserter(expected));
  }
  std::ranges::sort(expected);
  expected.erase(std::ranges::unique(expected).begin(), expected.end());

  const std::pair before{session.database, call.reply.version};
  const auto undo = [&] { std::tie(session.database, call.reply.version) = before; };
  try {
    call.keys.atomically(expected, [&] {
      undo();
      call.rewind();
      for (const auto& [key, mark] : watched) {
        if (!call.keys.is_unchanged(key, mark)) return call.reply.null_array();
      }
      call.reply.array(commands.size());
      for (std::size_t i = 0; i < commands.size(); ++i) {
        if (i % 16 == 15) call.keys.yield_or_stop();
        session.run(*queue.items[i].command, commands[i], call.core_state, call.keys);
      }
    });
  } catch (const Error&) {
    undo();
    throw;
  }
}

}  // namespace

std::vector<Command> client_commands() {
  constexpr unsigned kNeedsNoPassword = Command::kNeedsNoPassword;
  constexpr unsigned kNeverQueued = Command::kNeverQueued;
  return {
      {"auth", -2, authenticate, kNeedsNoPassword},
      {"hello", -1, greet, kNeedsNoPassword},
      {"quit", -1, quit, kNeedsNoPassword | kNeverQueued},
      {"reset", 1, reset, kNeedsNoPassword | kNeverQueued},
      {"ping", -1, ping},
      {"echo", 2, [](Call& call) { call.reply.bulk(call.args[1]); }},
      {"select", 2, select_database},
      family("client"),
      {"client|id", 2, [](Call& call) { call.reply.integer(call.session.id); }},
      {"client|info", 2, [](Call& call) { call.reply.prose(call.session.describe()); }},
      {"client|list", -2, list_clients},
      {"client|getname", 2, get_name},
      {"client|setname", 3, set_name},
      {"client|setinfo", 4, set_info},
      {"client|no-evict", 3, accept_switch},
      {"client|help", 2, list_subcommands},
      {"multi", 1, begin_transaction, kNeverQueued},
      {"exec", 1, run_transaction, kNeverQueued},
      {"discard", 1, discard, kNeverQueued},
      {"watch", -2, watch, kNeverQueued, {1, -1, 1}},
      {"unwatch", 1, unwatch},
  };
}

}  // namespace pippin::serve::resp
