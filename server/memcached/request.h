#pragma once

#include <span>

#include "server/buffer.h"
#include "server/server.h"

namespace pippin::serve::memcached {

inline constexpr std::size_t kLongestKey = 250;
inline constexpr std::string_view kEnd = "\r\n";
inline constexpr std::string_view kBadFormat = "CLIENT_ERROR bad command line format";

/// Thrown by a command that has changed nothing, to answer with this line.
struct Complaint {
  std::string_view line;
};

/// Whether the client has given a CAS token that does not match the entry's version.
inline bool is_other_version(const Entry& entry, std::optional<std::uint64_t> version) {
  return version && (entry.version != *version || entry.version == kv::kAbsent);
}

class Call;

struct Command {
  enum class Shape : std::uint8_t {
    kPlain,     ///< It has no key.
    kKeyed,     ///< Its first argument is a key.
    kStorage,   ///< As `kKeyed`, and a block of data follows the line.
    kRetrieval  ///< It ends in any number of keys, each of which becomes a request.
  };

  std::string_view name;
  void (*run)(Call&);
  Shape shape = Shape::kPlain;
  std::size_t fewest_words = 1;       ///< Including the command's name.
  std::size_t most_words = SIZE_MAX;  ///< If there is a limit, the last word may be `noreply`.
  kv::StoreSession::Use use = kv::StoreSession::Use::kOther;
  /// For `Use::kPut`: as `ProtocolSession::put_of`, but it may throw a `Complaint`.
  std::optional<Put> (*put_of)(Call&) = nullptr;

  bool is_meta() const { return name.size() == 2; }
};

std::vector<Command> text_commands();
std::vector<Command> meta_commands();
std::vector<Command> server_commands();

struct Request {
  const Command* command = nullptr;
  std::uint32_t first_word = 0;
  std::uint32_t word_count = 0;
  std::string_view key{};     ///< As the client wrote it.
  std::string_view stored{};  ///< The key in its stored form.
  std::string_view data{};    ///< The data block or, if `command` is null, the line to reply with.
  bool is_last_key = true;
  bool is_too_large = false;
  bool is_silent = false;  ///< It ends in `noreply`.
};

/// One request being carried out.
class Call {
 public:
  void reply(std::string_view line) { out.append(line, kEnd); }

  /// Each throws a `Complaint` if the word is not a valid number of that type.
  static std::uint64_t number(std::string_view word, std::string_view otherwise = kBadFormat);
  static std::uint32_t flags(std::string_view word);

  /// By memcached's rules: 0 means never, up to 30 days is relative to now, and more is a Unix
  /// time.
  Expiry expiry(std::string_view word, std::string_view otherwise = kBadFormat) const;

  /// Calls `take(entry)` for the request's key. A Redis hash appears absent to memcached clients.
  template <class Take>
  void read(Take take) {
    keys.read(request.stored,
              [&](const Entry& entry) { take(entry.is_string() ? entry : Entry{}); });
  }

  /// `Keyspace::revise` on the request's key. Throws a `Complaint` if the key holds a Redis hash.
  void revise(Keyspace::Revise fn);

  /// The CAS token of a value that was just written. If another value has replaced it, returns 0,
  /// which is never a valid token.
  std::uint64_t version_of(std::string_view value);

  enum class Mode { kSet, kAdd, kReplace, kAppend, kPrepend };
  enum class Stored { kYes, kNo, kExists, kNotFound };

  struct Storing {
    Mode mode = Mode::kSet;
    std::uint32_t flags = 0;
    Expiry expiry = 0;
    std::optional<std::uint64_t> version{};
    bool invalidates = false;     ///< A version mismatch stores the value anyway, marked as stale.
    std::string* copy = nullptr;  ///< Where to leave the whole new value.
  };

  /// Stores the request's data. The text protocol and the meta protocol share this.
  Stored store(const Storing& how);

  /// Adds `amount` to a counter, wrapping around, or subtracts it, stopping at 0.
  static std::uint64_t counted(const Entry& counter, bool adds, std::uint64_t amount);

  Server& server;
  CoreState& core_state;
  Keyspace& keys;
  Buffer& out;
  const Request& request;
  std::span<const std::string_view> words;
};

}  // namespace pippin::serve::memcached
