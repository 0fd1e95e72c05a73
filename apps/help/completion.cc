#include <fmt/format.h>

#include "apps/help/help.h"

namespace pippin::apps {
namespace {

constexpr std::string_view kBashScript = R"(_pippin_describe() {{
  case $1 in
{}  esac
}}

_pippin() {{
  local command=pippin inner flags valued word i
  for ((i = 1; i < COMP_CWORD; ++i)); do
    _pippin_describe "$command"
    word=${{COMP_WORDS[i]}}
    if [[ -z $word ]]; then continue; fi
    if [[ " $valued " == *" $word "* ]]; then ((++i)); fi
    if [[ " $inner " == *" $word "* ]]; then command="$command $word"; fi
  done
  _pippin_describe "$command"
  COMPREPLY=()
  # With no reply, the shell offers the names of files.
  if [[ " $valued " == *" ${{COMP_WORDS[COMP_CWORD - 1]}} "* ]]; then return; fi
  word=${{COMP_WORDS[COMP_CWORD]}}
  if [[ $word == -* ]]; then inner=$flags; fi
  COMPREPLY=($(compgen -W "$inner" -- "$word"))
}}

complete -o default -F _pippin pippin
)";

constexpr std::string_view kFishOpening = R"(function __pippin_is_at
    set -l command pippin
    for word in (commandline -opc)[2..]
        if contains -- "$command $word" {}
            set command "$command $word"
        end
    end
    test $command = $argv[1]
end
)";

/// The flags of `command`, plus those of the parent commands to which it passes unknown flags.
std::vector<const CLI::Option*> flags_of(const CLI::App& command) {
  std::vector<const CLI::Option*> flags =
      command.get_options([](const CLI::Option* option) { return !option->get_positional(); });
  if (command.get_parent() == nullptr || !command.get_fallthrough()) return flags;
  for (const CLI::Option* const outer : flags_of(*command.get_parent())) {
    if (!outer->check_lname("help")) flags.push_back(outer);
  }
  return flags;
}

std::string fish_text(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '\'';
}

}  // namespace

std::string bash_completion(CLI::App& root) {
  std::string cases;
  for (CLI::App* const command : all_commands(root)) {
    std::string inner;
    std::string flags;
    std::string valued;
    for (const CLI::App* const each : command->get_subcommands({})) inner += each->get_name() + ' ';
    for (const CLI::Option* const option : flags_of(*command)) {
      const auto add = [&](const std::string& flag) {
        flags += flag + ' ';
        if (option->get_items_expected_max() != 0) valued += flag + ' ';
      };
      for (const std::string& name : option->get_snames()) add('-' + name);
      for (const std::string& name : option->get_lnames()) add("--" + name);
    }
    cases += fmt::format("    '{}') inner='{}' flags='{}' valued='{}' ;;\n", path_of(*command),
                         inner, flags, valued);
  }
  return fmt::format(kBashScript, cases);
}

std::string fish_completion(CLI::App& root) {
  std::string paths;
  std::string rules;
  for (CLI::App* const command : all_commands(root)) {
    const std::string path = fish_text(path_of(*command));
    paths += path + ' ';
    const std::string rule = fmt::format("complete -c pippin -n \"__pippin_is_at {}\"", path);
    for (const CLI::App* const inner : command->get_subcommands({})) {
      rules += fmt::format("{} -f -a {} -d {}\n", rule, inner->get_name(),
                           fish_text(inner->get_description()));
    }
    for (const CLI::Option* const option : flags_of(*command)) {
      rules += rule + (option->get_items_expected_max() != 0 ? " -r" : "");
      for (const std::string& name : option->get_snames()) rules += " -s " + name;
      for (const std::string& name : option->get_lnames()) rules += " -l " + name;
      rules += " -d " + fish_text(option->get_description()) + '\n';
    }
  }
  return fmt::format(kFishOpening, paths) + rules;
}

}  // namespace pippin::apps
