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

/// Whether a client has given a CAS token, and it is not the entry's.
inline bool is_other_version(const Entry& entry, std::optional<std::uint64_t> version) {
  return version && (entry.version != *version || entry.version == kv::kAbsent);
}

class Call;

struct Command {
  enum class Shape : std::uint8_t {
    kPlain,     ///< It has no key.
    kKeyed,     ///< Its first argument is one.
    kStorage,   ///< The same, and a block of data follows the line.
    kRetrieval  ///< It ends in any number of keys, each of which becomes a request.
  };

  std::string_view name;
  void (*run)(Call&);
  Shape shape = Shape::kPlain;
  std::size_t fewest_words = 1;       ///< Its name counts.
  std::size_t most_words = SIZE_MAX;  ///< If there is a limit, the last may be `noreply`.
  kv::StoreSession::Use use = kv::StoreSession::Use::kOther;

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
  std::string_view stored{};  ///< What the store calls it.
  std::string_view data{};    ///< Or without a command, the line to answer with.
  bool is_last_key = true;
  bool is_too_large = false;
  bool is_silent = false;  ///< It ends in `noreply`.
};

/// One request being carried out.
class Call {
 public:
  void reply(std::string_view line) { out.append(line, kEnd); }

  /// Each complains of a word that is no such number.
  static std::uint64_t number(std::string_view word, std::string_view otherwise = kBadFormat);
  static std::uint32_t flags(std::string_view word);

  /// By memcached's rules: 0 is never, up to 30 days counts from now, and more from 1970.
  Expiry expiry(std::string_view word, std::string_view otherwise = kBadFormat) const;

  /// Calls `take(entry)`. A hash is absent to memcached's clients.
  template <class Take>
  void read(Take take) {
    keys.read(request.stored,
              [&](const Entry& entry) { take(entry.is_string() ? entry : Entry{}); });
  }

  /// The same for `Keyspace::revise`. A hash is never changed.
  void revise(Keyspace::Revise fn);

  /// The CAS token of a value that was just written. If another has taken its place, 0, which no
  /// value has.
  std::uint64_t version_of(std::string_view value);

  enum class Mode { kSet, kAdd, kReplace, kAppend, kPrepend };
  enum class Stored { kYes, kNo, kExists, kNotFound };

  struct Storing {
    Mode mode = Mode::kSet;
    std::uint32_t flags = 0;
    Expiry expiry = 0;
    std::optional<std::uint64_t> version{};
    bool invalidates = false;     ///< Another version does not bar it, but makes it stale.
    std::string* copy = nullptr;  ///< Where to leave the whole new value.
  };

  /// What the text and the meta protocol share, for the request's data.
  Stored store(const Storing& how);

  /// The sum or the difference of a counter, which wraps round or stops at 0.
  static std::uint64_t counted(const Entry& counter, bool adds, std::uint64_t amount);

  Server& server;
  CoreState& core_state;
  Keyspace& keys;
  Buffer& out;
  const Request& request;
  std::span<const std::string_view> words;
};

}  // namespace pippin::serve::memcached
