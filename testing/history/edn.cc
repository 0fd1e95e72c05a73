#include "testing/history/edn.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files/text_file.h"
#include "base/text.h"
#include "testing/history/formats.h"

namespace pippin::check {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\f\v,";
constexpr std::string_view kEndsOfAtom = " \t\r\n\f\v,;\"()[]{}";
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";
constexpr unsigned kDeepest = 64;

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace

bool Form::is(std::string_view atom) const {
  return kind == Kind::kAtom && text.size() == atom.size() && to_lower(text) == atom;
}

const Form* Form::find(std::string_view keyword) const {
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].is(keyword)) return &items[i + 1];
  }
  return nullptr;
}

char FormReader::take() {
  if (rest_.empty()) reject_line(file_, line_, "it ends in the middle; was the file cut short?");
  const char letter = rest_.front();
  rest_.remove_prefix(1);
  if (letter == '\n' || (letter == '\r' && !rest_.starts_with('\n'))) ++line_;
  return letter;
}

char FormReader::peek() {
  for (bool in_comment = false; !rest_.empty(); take()) {
    const char letter = rest_.front();
    in_comment = letter == ';' || (in_comment && letter != '\n' && letter != '\r');
    if (!in_comment && !is_among(letter, kBlanks)) return letter;
  }
  return 0;
}

Form FormReader::read(unsigned depth) {
  if (depth > kDeepest)
    reject_line(file_, line_, fmt::format("forms nest deeper than {}", kDeepest));
  const char first = peek();
  if (first == '"') return {Form::Kind::kString, read_string()};
  if (is_among(first, kOpeners)) return read_collection(depth);
  if (first == 0 || is_among(first, kClosers)) {
    reject_line(file_, line_, fmt::format("{} closes nothing", quote(std::string(1, take()))));
  }
  Form atom{Form::Kind::kAtom, read_atom()};
  if (first != '#' || atom.text.starts_with("##")) return atom;
  Form tagged = read(depth + 1);
  if (atom.text == "#") tagged.kind = Form::Kind::kSequence;
  return tagged;
}

std::string FormReader::read_atom() {
  std::string atom{rest_.substr(0, rest_.find_first_of(kEndsOfAtom))};
  rest_.remove_prefix(atom.size());
  return atom;
}

std::string FormReader::read_string() {
  constexpr std::string_view kEscapes = "ntrbf";
  constexpr std::string_view kEscaped = "\n\t\r\b\f";
  std::string text;
  skip();
  for (;;) {
    if (rest_.starts_with("\\u")) {
      text += take_unicode_escapes(rest_, fmt::format("{}, line {}", quote(file_), line_));
    }
    char letter = take();
    if (letter == '"') return text;
    if (letter == '\\') {
      letter = take();
      if (is_among(letter, kEscapes)) letter = kEscaped[kEscapes.find(letter)];
    }
    text += letter;
  }
}

Form FormReader::read_collection(unsigned depth) {
  const char closer = kClosers[kOpeners.find(take())];
  Form collection{closer == '}' ? Form::Kind::kMap : Form::Kind::kSequence};
  while (peek() != closer) collection.items.push_back(read(depth + 1));
  skip();
  return collection;
}

}  // namespace pippin::check
