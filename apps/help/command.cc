#include <iostream>
#include <memory>

#include "apps/commands.h"
#include "apps/help/help.h"

namespace pippin::apps {

std::vector<CLI::App*> all_commands(CLI::App& root) {
  std::vector<CLI::App*> commands{&root};
  for (CLI::App* const inner : root.get_subcommands({})) {
    std::ranges::copy(all_commands(*inner), std::back_inserter(commands));
  }
  return commands;
}

std::string path_of(const CLI::App& command) {
  const CLI::App* const parent = command.get_parent();
  return parent == nullptr ? command.get_name() : path_of(*parent) + ' ' + command.get_name();
}

void add_help_commands(CLI::App& app) {
  app.add_subcommand("man", "Print the man page")->callback([&app] { std::cout << man_page(app); });

  const auto shell = std::make_shared<std::string>();
  CLI::App& command = *app.add_subcommand("completion", "Print a shell's script for the Tab key");
  command.add_option("SHELL", *shell, "bash, zsh or fish")
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case).description(""))
      ->required();
  command.callback([&app, shell] {
    if (*shell == "zsh") {
      std::cout << "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\n"
                   "autoload -U bashcompinit && bashcompinit\n";
    }
    std::cout << (*shell == "fish" ? fish_completion(app) : bash_completion(app));
  });
}

}  // namespace pippin::apps
