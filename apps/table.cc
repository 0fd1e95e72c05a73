#include "apps/table.h"

#include <fmt/format.h>

namespace pippin::apps {

std::string Table::to_string() const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    text += indent_;
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += alignments_[i] == '>' ? fmt::format("{:>{}}  ", row[i], widths[i])
                                    : fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace pippin::apps
