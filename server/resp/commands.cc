#include "server/resp/commands.h"

#include "server/core_state.h"

namespace pippin::serve::resp {
namespace {

class CommandTable {
 public:
  CommandTable() {
    for (const auto group :
         {string_commands, hash_commands, key_commands, client_commands, server_commands}) {
      std::ranges::copy(group(), std::back_inserter(commands));
    }
    require(commands.size() < CoreState::kMostCommands,
            "there are more commands than a core has counters for");
    for (Command& command : commands) {
      command.number = static_cast<std::size_t>(&command - commands.data());
      if (command.name.find('|') != std::string_view::npos) continue;
      std::uint8_t place = place_of(command.name);
      while (places_[place] != nullptr) ++place;
      places_[place] = &command;
    }
  }

  const Command* find(std::string_view name) const {
    if (name.empty()) return nullptr;
    std::uint8_t place = place_of(name);
    while (places_[place] != nullptr && !is_named(*places_[place], name)) ++place;
    return places_[place];
  }

  std::vector<Command> commands;

 private:
  /// Like `spells`, but faster, since a command's name has only letters.
  static bool is_named(const Command& command, std::string_view name) {
    return std::ranges::equal(name, command.name, {}, [](char letter) { return letter | ' '; });
  }

  static std::uint8_t place_of(std::string_view name) {
    const auto letter = [name](std::size_t at) { return static_cast<std::size_t>(name[at] | ' '); };
    return static_cast<std::uint8_t>(name.size() + 7 * letter(0) + 31 * letter(name.size() / 2) +
                                     101 * letter(name.size() - 1));
  }

  std::array<const Command*, 256> places_{};
};

const CommandTable kCommandTable;

}  // namespace

std::span<const Command> all_commands() { return kCommandTable.commands; }

const Command* find_command(std::string_view name) { return kCommandTable.find(name); }

const Command* find_subcommand(const Command& parent, std::string_view name) {
  const std::string prefix = std::string{parent.name} + '|';
  for (const Command& command : all_commands()) {
    if (command.name.starts_with(prefix) && spells(name, command.name.substr(prefix.size())))
      return &command;
  }
  return nullptr;
}

}  // namespace pippin::serve::resp
