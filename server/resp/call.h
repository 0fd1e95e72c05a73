#pragma once

#include "server/resp/session.h"

namespace pippin::serve::resp {

/// Thrown by a command that has changed nothing, to answer with an error.
struct Refusal {
  std::string error;  ///< Starts with the error code, such as `ERR`.
};

/// Throws a refusal with the code `ERR`.
[[noreturn]] void refuse(std::string_view why);
[[noreturn]] void refuse_syntax();
[[noreturn]] void refuse_kind();
std::string wrong_arity(std::string_view command);

/// Each throws a `Refusal` if the text is not a valid number of that type.
std::int64_t to_integer(std::string_view text,
                        std::string_view otherwise = "value is not an integer or out of range");
long double to_float(std::string_view text,
                     std::string_view otherwise = "value is not a valid float");

/// Each returns the sum as Redis computes it, and throws a `Refusal` if the sum is out of range.
std::int64_t add_integers(std::int64_t one, std::int64_t other);
std::string add_floats(long double one, long double other);

/// One command being executed. Arguments are numbered from the command's name, which is 0.
class Call {
 public:
  Call(Session& own_session, CoreState& own_state, Keyspace& keyspace, const Command& own_command,
       Arguments arguments)
      : session{own_session},
        reply{own_session.reply},
        core_state{own_state},
        keys{keyspace},
        command{own_command},
        args{arguments},
        mark_{reply.mark()} {}

  /// The stored form of the key in argument `arg`.
  [[gnu::always_inline]] std::string_view key(std::size_t arg) const {
    return key_in(session.database, arg);
  }
  [[gnu::always_inline]] std::string_view key_in(unsigned database, std::size_t arg) const {
    return session.stored({database, args[arg]});
  }
  std::vector<std::string_view> all_keys() const;

  std::int64_t integer(std::size_t arg) const { return to_integer(args[arg]); }
  bool is(std::size_t arg, std::string_view lower) const { return spells(args[arg], lower); }
  unsigned database(std::size_t arg) const;

  /// The expiry time that an argument gives, where the argument counts units of `unit` milliseconds
  /// from `base`. The result may be negative.
  std::int64_t time(std::size_t arg, std::int64_t unit, Expiry base) const;
  [[noreturn]] void refuse_time() const;

  /// Calls `take(entry)` for the first key. Throws a `Refusal` if the key holds a value of another
  /// kind than `kind`; `Kind::kAbsent` accepts every kind.
  template <class Take>
  void read(Kind kind, Take take) {
    keys.read(key(1), [&](const Entry& entry) {
      core_state.count_look_up(static_cast<bool>(entry));
      expect(entry, kind);
      take(entry);
    });
  }

  /// `Keyspace::revise` on the first key, with the same check of the kind. `fn` may run more than
  /// once, and only the reply of its last run is kept.
  void revise(Kind kind, Keyspace::Revise fn);

  /// `Keyspace::atomically` with the command's keys. Only the reply of the last run of `work` is
  /// kept.
  void atomically(FunctionRef<void()> work);

  static void expect(const Entry& entry, Kind kind) {
    if (entry && entry.envelope.kind != kind && kind != Kind::kAbsent) refuse_kind();
  }

  /// Refuses a value that would grow past the limit.
  void check_size(std::size_t size) const;

  void rewind() { reply.rewind(mark_); }

  Session& session;
  Writer& reply;
  CoreState& core_state;
  Keyspace& keys;
  const Command& command;
  Arguments args;

 private:
  std::size_t mark_;
};

/// The options of SCAN and HSCAN.
struct ScanOptions {
  /// Parses the arguments from `first` on, which is the cursor.
  ScanOptions(const Call& call, std::size_t first);

  bool admits(std::string_view name) const;

  std::uint64_t cursor = 0;
  std::size_t count = 10;
  std::optional<std::string_view> pattern;
  std::optional<std::string_view> type;
};

/// Whether Redis's glob pattern matches all of `text`.
bool matches(std::string_view pattern, std::string_view text);

}  // namespace pippin::serve::resp
