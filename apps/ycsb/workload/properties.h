#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace pippin::ycsb {

struct Property {
  std::string value;
  std::string origin;  ///< Where it was set, for messages: `FILE:LINE` or a flag.
};

/// Keys and values as they were written, before they are interpreted. Keys are converted to
/// lowercase, white space around a value is dropped, and the last setting of a key wins.
class Properties {
 public:
  /// Adds the settings of a file in Java's properties syntax.
  void read_file(const std::string& path);

  /// Like `read_file`, for text in memory. Error messages refer to the text as `name`.
  void parse(std::string_view text, std::string_view name);

  /// Adds the `key=value` of a `-p` flag.
  void assign(std::string_view assignment);

  void set(std::string_view key, std::string_view value, std::string origin);

  /// Null if the key is not set.
  const Property* find(std::string_view key) const;

  /// The files that were read, for a message about a key that none of them sets.
  const std::string& files() const { return files_; }

  auto begin() const { return by_key_.begin(); }
  auto end() const { return by_key_.end(); }

 private:
  std::map<std::string, Property, std::less<>> by_key_;
  std::string files_;
};

}  // namespace pippin::ycsb
