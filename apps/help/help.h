#pragma once

#include <string>
#include <vector>

#include <CLI/App.hpp>

// Help that is generated from the definition of the command line, so that it cannot go stale.
namespace pippin::apps {

/// `root` and all its subcommands, parents before their children.
std::vector<CLI::App*> all_commands(CLI::App& root);

/// The command as the user types it, such as `pippin kv get`.
std::string path_of(const CLI::App& command);

/// Ends the help of every command with an example.
void add_examples(CLI::App& root);

/// The page pippin(1), in the macros of man(7).
std::string man_page(CLI::App& root);

/// Scripts that complete subcommands, flags and file names. zsh can load the bash script.
std::string bash_completion(CLI::App& root);
std::string fish_completion(CLI::App& root);

}  // namespace pippin::apps
