#include "server/resp/session.h"

#include <pippin/size.h>

#include "base/text.h"
#include "server/resp/call.h"

namespace pippin::serve::resp {
namespace {

/// As much of a client's word as Redis quotes.
std::string_view excerpt(std::string_view word, std::size_t most = 128) {
  return word.substr(0, std::min(word.find('\0'), most));
}

std::string unknown_command(Arguments args) {
  constexpr std::size_t kMostQuoted = 128;
  std::string quoted;
  for (const std::string_view arg : args.subspan(1)) {
    if (quoted.size() >= kMostQuoted) break;
    quoted += fmt::format("'{}' ", excerpt(arg, kMostQuoted - quoted.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}", excerpt(args[0]),
                     quoted);
}

}  // namespace

bool Session::parse(std::string_view& input) {
  const Settings& settings = server_.settings();
  const std::size_t first = args_.size();
  const Reader::Outcome outcome =
      reader_.read(input, {settings.max_value, settings.max_request, is_unauthenticated_}, args_);
  if (outcome == Reader::Outcome::kIncomplete) return false;
  const Arguments args = std::span{args_}.subspan(first);
  const Command* command = nullptr;
  if (outcome != Reader::Outcome::kRequest) {
    refusal_ = reader_.problem();
    if (outcome == Reader::Outcome::kMalformed) give_up();
  } else if (args.empty()) {
    return true;
  } else if (command = recognize(args); is_over_) {
    return false;
  }

  Request& request = requests_.emplace_back();
  request.command = command;
  request.first_arg = first;
  request.arg_count = args.size();
  if (command == nullptr || command->use == Use::kNone || queue) {
    add_request();
    return false;
  }
  add_request(stored({database, args[static_cast<std::size_t>(command->keys.first)]}),
              command->use);
  return true;
}

/// Finds the command. Returns null, with `refusal_` set, unless the client may run the command with
/// these arguments.
[[gnu::always_inline]] inline const Command* Session::recognize(Arguments args) {
  const Command* command = find_command(args[0]);
  if (command == nullptr) [[unlikely]] {
    // A web page can make a browser POST to loopback, with commands in the body. Close the
    // connection before those commands run.
    if (spells(args[0], "post") || spells(args[0], "host:")) give_up();
    refusal_ = unknown_command(args);
    return nullptr;
  }
  if (args.size() > 1 && (command->traits & Command::kHasSubcommands) != 0) [[unlikely]] {
    const Command& parent = *std::exchange(command, find_subcommand(*command, args[1]));
    if (command == nullptr) {
      refusal_ = fmt::format("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(args[1]),
                             to_upper(parent.name));
      return nullptr;
    }
  }
  const auto count = static_cast<int>(args.size());
  if (command->arity > 0 ? count != command->arity : count < -command->arity) [[unlikely]] {
    refusal_ = wrong_arity(command->name);
    if (command->name != "exec") return nullptr;
    refusal_.replace(0, 3, "EXECABORT Transaction discarded because of:");
    queue.reset();
    watched.clear();
    return nullptr;
  }
  if (is_unauthenticated_ && (command->traits & Command::kNeedsNoPassword) == 0) [[unlikely]] {
    refusal_ = "NOAUTH Authentication required.";
    return nullptr;
  }
  return command;
}

void Session::execute(std::size_t request, CoreState& core_state, Keyspace& keys) {
  const Command* const command = requests_[request].command;
  if (command == nullptr) [[unlikely]] {
    core_state.account(Protocol::kResp, CoreState::kMostCommands - 1, "invalid",
                       [this] { return turn_down(std::move(refusal_)); });
    return;
  }
  const Arguments args{&args_[requests_[request].first_arg], requests_[request].arg_count};
  core_state.account(Protocol::kResp, command->number, command->name, [&] {
    if (queue && (command->traits & Command::kNeverQueued) == 0) [[unlikely]]
      return enqueue(*command, args);
    const std::size_t mark = reply.mark();
    try {
      return run(*command, args, core_state, keys);
    } catch (const Error& error) {
      reply.rewind(mark);
      reply.error(error.code() == Errc::kFull
                      ? "OOM command not allowed when used memory > 'maxmemory'. Raise --memory; "
                        "--evict makes room for values up to an eighth of it."
                      : fmt::format("ERR {}", error.what()));
      return false;
    }
  });
}

std::optional<Put> Session::put_of(std::size_t request, CoreState& core_state, Keyspace& keys) try {
  const auto& [command, first_arg, arg_count] = requests_[request];
  return command->put_of({*this, core_state, keys, *command, {&args_[first_arg], arg_count}});
} catch (const Refusal&) {
  return std::nullopt;  // The command refuses again when it runs.
}

bool Session::run(const Command& command, Arguments args, CoreState& core_state, Keyspace& keys) {
  Call call{*this, core_state, keys, command, args};
  try {
    command.run(call);
    return true;
  } catch (const Refusal& refusal) {
    call.rewind();
    reply.error(refusal.error);
    return false;
  }
}

bool Session::enqueue(const Command& command, Arguments args) {
  const std::size_t limit = server_.settings().max_request;
  if (!queue) return false;
  for (const std::string_view arg : args) queue->bytes += sizeof(std::string) + arg.size();
  if (queue->bytes > limit) {
    return turn_down(fmt::format("ERR the transaction is past the limit of {} (--max-request)",
                                 format_size(limit)));
  }
  queue->items.push_back({&command, {args.begin(), args.end()}});
  reply.status("QUEUED");
  return true;
}

bool Session::turn_down(std::string error) {
  if (queue) queue->is_spoilt = true;
  reply.error(std::move(error));
  return false;
}

void Session::forget_requests() {
  constexpr std::size_t kMostKept = 4096;
  requests_.clear();
  args_.clear();
  if (args_.capacity() > kMostKept) args_.shrink_to_fit();
  reader_.forget();
}

std::string Session::describe() const {
  return fmt::format(
      "id={} {} name={} age={} flags={} db={} multi={} user=default resp={} "
      "lib-name={} lib-ver={}\n",
      id, addresses, name, (Clock::now() - born_) / std::chrono::seconds{1}, queue ? 'x' : 'N',
      database, queue ? std::ssize(queue->items) : -1, reply.version, library, library_version);
}

}  // namespace pippin::serve::resp
