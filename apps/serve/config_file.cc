#include "apps/serve/config_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "base/fail.h"
#include "base/files/text_file.h"
#include "base/text.h"

namespace pippin::serve {
namespace {

/// The text of the value on `line`, which must assign something other than a string.
std::string bare_value_in(std::string_view line) {
  line.remove_prefix(line.find('=') + 1);
  return std::string{trim(line.substr(0, line.find('#')))};
}

Assignment assignment_of(const std::string& path, std::string_view line, const toml::key& key,
                         const toml::node& node) {
  Assignment assignment{"--" + to_lower(key.str()),
                        {},
                        {},
                        fmt::format("{}, line {}", quote(path), key.source().begin.line)};
  std::ranges::replace(assignment.flag, '_', '-');
  if (const auto* const text = node.as_string()) {
    assignment.value = text->get();
  } else if (const auto* const number = node.as_integer()) {
    assignment.value = std::to_string(number->get());
  } else if (const auto* const fraction = node.as_floating_point()) {
    assignment.value = fmt::format("{}", fraction->get());
  } else if (const auto* const truth = node.as_boolean()) {
    assignment.value = truth->get() ? "true" : "false";
  } else {
    fail(Errc::kInvalidArgument,
         "{}: {} must be text, a number, true or false; the file has no tables or lists",
         assignment.place, quote(key.str()));
  }
  assignment.as_written = node.is_string() ? assignment.value : bare_value_in(line);
  return assignment;
}

}  // namespace

std::vector<Assignment> read_config(const std::string& path) {
  constexpr std::size_t kMostSettings = 1000;
  // Each dot in a key nests a table, and toml++ recurses through nested tables without a limit, so
  // too many dots would overflow the stack.
  constexpr std::ptrdiff_t kMostDots = 1000;

  const std::string text = read_text_file(path);
  const std::vector<std::string_view> lines = split(text, '\n');
  std::ptrdiff_t dots = 0;
  for (const std::string_view line : lines) {
    if (!trim(line).starts_with('#')) dots += std::ranges::count(line, '.');
  }
  if (dots > kMostDots) {
    fail(Errc::kInvalidArgument, "{} is past the limit of {} dots; a setting's name has none",
         quote(path), kMostDots);
  }
  std::vector<Assignment> assignments;
  try {
    const toml::table settings = toml::parse(text);
    if (settings.size() > kMostSettings) {
      fail(Errc::kInvalidArgument, "{} is past the limit of {} settings", quote(path),
           kMostSettings);
    }
    for (const auto& [key, node] : settings) {
      Assignment next = assignment_of(path, lines.at(key.source().begin.line - 1), key, node);
      if (std::ranges::count(assignments, next.flag, &Assignment::flag) != 0)
        fail(Errc::kInvalidArgument, "{}: {} is set twice", next.place, quote(key.str()));
      assignments.push_back(std::move(next));
    }
  } catch (const toml::parse_error& error) {
    fail(Errc::kInvalidArgument,
         "{}, line {} is not TOML: {}; write name = \"value\", with quotes around all but numbers, "
         "true and false",
         quote(path), error.source().begin.line, quote(error.description()));
  }
  return assignments;
}

}  // namespace pippin::serve
