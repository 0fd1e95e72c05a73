#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pippin::check {

/// A form of EDN, Clojure's notation for data.
struct Form {
  enum class Kind { kAtom, kString, kSequence, kMap };

  /// Whether it is this keyword, symbol or number, in any letter case.
  bool is(std::string_view atom) const;

  /// For a map: the value under `keyword`, or null if there is none.
  const Form* find(std::string_view keyword) const;

  Kind kind = Kind::kAtom;
  std::string text{};
  std::vector<Form> items{};  ///< For a map, keys and values alternate.
};

/// Reads forms one after another. Tags are dropped, and sets read as sequences.
class FormReader {
 public:
  FormReader(std::string_view text, std::string_view file, std::size_t first_line = 1)
      : rest_{text}, file_{file}, line_{first_line} {}

  /// Skips to the next form or closing bracket, and returns its first character, or 0 at the end.
  char peek();

  /// Consumes the character that `peek` returned.
  void skip() { rest_.remove_prefix(1); }

  Form read(unsigned depth = 0);

  std::size_t line() const { return line_; }

 private:
  char take();
  std::string read_atom();
  std::string read_string();
  Form read_collection(unsigned depth);

  std::string_view rest_;
  std::string_view file_;
  std::size_t line_;
};

}  // namespace pippin::check
