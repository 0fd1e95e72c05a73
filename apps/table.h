#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pippin::apps {

/// Lays text out in columns for a terminal. Each column is as wide as its widest cell.
class Table {
 public:
  /// `alignments` has one character per column: `<` aligns left and `>` aligns right.
  explicit Table(std::string alignments, std::string indent = "")
      : alignments_{std::move(alignments)}, indent_{std::move(indent)} {}

  void add_row(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  std::string to_string() const;

 private:
  std::string alignments_;
  std::string indent_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace pippin::apps
