#pragma once

#include <span>

#include "kv/store/session.h"
#include "server/keyspace.h"

namespace pippin::serve::resp {

class Call;

/// The Redis release whose replies the server imitates. Clients choose what to send by this
/// version.
inline constexpr const char* kRedisVersion = "7.0.15";

struct Command {
  enum Trait : std::uint8_t {
    kReads = 1,
    kWrites = 2,
    kNeedsNoPassword = 4,  ///< It may run before the client has authenticated.
    kNeverQueued = 8,      ///< It runs at once inside MULTI.
    kHasSubcommands = 16,
  };

  /// Which of the arguments are keys. A negative `last` counts from the end.
  struct Keys {
    int first = 0;
    int last = 0;
    int step = 0;
  };

  /// In lower case; for a subcommand, as `client|id`.
  std::string_view name;

  /// The number of words, including the name. A negative arity -n means at least n words.
  int arity = 0;

  /// Null if the command needs a subcommand.
  void (*run)(Call&) = nullptr;

  unsigned traits = 0;
  Keys keys{};

  /// What the command is likely to do with its first key.
  kv::StoreSession::Use use = kv::StoreSession::Use::kNone;

  /// For `Use::kPut`: as `ProtocolSession::put_of`, but it may throw a `Refusal`.
  std::optional<Put> (*put_of)(const Call&) = nullptr;
  std::size_t number = 0;  ///< The command's index in `all_commands`.
};

// The usual kinds of command.

inline Command reader(std::string_view name, int arity, void (*run)(Call&)) {
  return {name, arity, run, Command::kReads, {1, 1, 1}, kv::StoreSession::Use::kGet};
}

inline Command writer(std::string_view name, int arity, void (*run)(Call&)) {
  return {name, arity, run, Command::kWrites, {1, 1, 1}, kv::StoreSession::Use::kOther};
}

inline Command setter(std::string_view name, int arity, void (*run)(Call&),
                      std::optional<Put> (*put_of)(const Call&)) {
  return {name, arity, run, Command::kWrites, {1, 1, 1}, kv::StoreSession::Use::kPut, put_of};
}

inline Command family(std::string_view name) {
  return {name, -2, nullptr, Command::kHasSubcommands};
}

inline Command on_keys(std::string_view name, int arity, void (*run)(Call&), unsigned traits,
                       Command::Keys keys) {
  return {name, arity, run, traits, keys, kv::StoreSession::Use::kOther};
}

std::vector<Command> string_commands();
std::vector<Command> hash_commands();
std::vector<Command> key_commands();
std::vector<Command> client_commands();
std::vector<Command> server_commands();

/// The HELP of any command that has subcommands.
void list_subcommands(Call& call);

std::span<const Command> all_commands();

/// Each ignores letter case, and returns null if there is no such command.
const Command* find_command(std::string_view name);
const Command* find_subcommand(const Command& parent, std::string_view name);

/// Whether `text` is `lower`, in any letter case.
inline bool spells(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, [](char letter, char wanted) {
    return letter == wanted || (letter >= 'A' && letter <= 'Z' && letter - 'A' + 'a' == wanted);
  });
}

}  // namespace pippin::serve::resp
