#pragma once

#include <algorithm>

#include "server/buffer.h"

namespace pippin::serve::resp {

/// Writes replies in RESP2 or RESP3.
class Writer {
 public:
  explicit Writer(Buffer& out) : out_{out} {}

  void ok() { out_.append("+OK\r\n"); }
  [[gnu::always_inline]] void status(std::string_view text) { out_.append('+', text, kEnd); }
  void integer(std::integral auto number) {
    out_.append(':', static_cast<std::int64_t>(number), kEnd);
  }
  [[gnu::always_inline]] void bulk(std::string_view text) {
    out_.append('$', text.size(), kEnd, text, kEnd);
  }
  void null() { out_.append(version == 3 ? "_\r\n" : "$-1\r\n"); }
  void null_array() { out_.append(version == 3 ? "_\r\n" : "*-1\r\n"); }

  // Each writes a header, which must be followed by that many replies, or pairs of replies.
  void array(std::size_t count) { out_.append('*', count, kEnd); }
  void set(std::size_t count) { out_.append(version == 3 ? '~' : '*', count, kEnd); }
  void map(std::size_t pairs) { version == 3 ? out_.append('%', pairs, kEnd) : array(2 * pairs); }

  /// Human-readable text: a verbatim string in RESP3, and a bulk string in RESP2.
  void prose(std::string_view text) {
    version == 3 ? out_.append('=', text.size() + 4, "\r\ntxt:", text, kEnd) : bulk(text);
  }

  /// `text` starts with its code, such as `ERR`. A client's line breaks in it become spaces.
  void error(std::string text) {
    std::ranges::replace_if(
        text, [](char letter) { return letter == '\r' || letter == '\n'; }, ' ');
    out_.append('-', text, kEnd);
  }

  /// Appends replies that another writer has produced.
  void splice(const Buffer& replies) { out_.append(replies.text()); }

  // To take back what was written.
  std::size_t mark() const { return out_.size(); }
  void rewind(std::size_t mark) { out_.truncate(mark); }

  int version = 2;

 private:
  static constexpr std::string_view kEnd = "\r\n";

  Buffer& out_;
};

}  // namespace pippin::serve::resp
