#include "server/resp/call.h"
#include "server/resp/dump.h"

namespace pippin::serve::resp {
namespace {

std::string_view type_of(const Entry& entry) {
  return !entry ? "none" : entry.is_string() ? "string" : "hash";
}

void erase_keys(Call& call) {
  if (call.args.size() == 2) return call.reply.integer(call.keys.erase(call.key(1)) ? 1 : 0);
  call.reply.integer(call.keys.erase_all(call.all_keys()));
}

void count_present(Call& call) {
  std::size_t count = 0;
  call.keys.read_together(call.all_keys(), [&](std::size_t index, const Entry& entry) {
    count = (index == 0 ? 0 : count) + (entry ? 1 : 0);
  });
  call.reply.integer(count);
}

void get_type(Call& call) {
  call.read(Kind::kAbsent, [&](const Entry& entry) { call.reply.status(type_of(entry)); });
}

template <std::int64_t kUnit, bool kIsAbsolute>
void expire(Call& call) {
  const auto has = [&](std::string_view option) {
    return std::ranges::any_of(call.args.subspan(3), [=](auto arg) { return spells(arg, option); });
  };
  for (const std::string_view arg : call.args.subspan(3)) {
    if (!spells(arg, "nx") && !spells(arg, "xx") && !spells(arg, "gt") && !spells(arg, "lt"))
      refuse(fmt::format("Unsupported option {}", arg.substr(0, arg.find('\0'))));
  }
  if (has("nx") && (has("xx") || has("gt") || has("lt")))
    refuse("NX and XX, GT or LT options at the same time are not compatible");
  if (has("gt") && has("lt")) refuse("GT and LT options at the same time are not compatible");
  const Expiry now = call.keys.now();
  const std::int64_t when = call.time(2, kUnit, kIsAbsolute ? 0 : now);

  call.revise(Kind::kAbsent, [&](const Entry& old, std::string&, Expiry& expiry) {
    const bool is_barred = old.expiry == 0
                               ? has("xx") || has("gt")
                               : has("nx") || (has("gt") && std::cmp_less_equal(when, expiry)) ||
                                     (has("lt") && std::cmp_greater_equal(when, expiry));
    call.reply.integer(old && !is_barred ? 1 : 0);
    if (is_barred) return Revision::kKeep;
    expiry = static_cast<Expiry>(when);
    return std::cmp_less_equal(when, now) ? Revision::kErase : Revision::kRetime;
  });
}

template <Expiry kUnit, bool kIsAbsolute>
void get_expiry(Call& call) {
  call.read(Kind::kAbsent, [&](const Entry& entry) {
    if (entry.expiry == 0) return call.reply.integer(entry ? -1 : -2);
    const Expiry base = kIsAbsolute ? 0 : std::min(call.keys.now(), entry.expiry);
    call.reply.integer((entry.expiry - base + kUnit / 2) / kUnit);
  });
}

void persist(Call& call) {
  call.revise(Kind::kAbsent, [&](const Entry&, std::string&, Expiry& expiry) {
    call.reply.integer(expiry != 0 ? 1 : 0);
    return std::exchange(expiry, 0) != 0 ? Revision::kRetime : Revision::kKeep;
  });
}

enum class Copied { kNoSource, kTaken, kDone };

/// Call it inside a transaction.
Copied copy_key(Keyspace& keys, std::string_view from, std::string_view to, bool replaces) {
  Entry source;
  bool is_taken = false;
  keys.read(from, [&](const Entry& entry) { source = entry; });
  if (!source) return Copied::kNoSource;
  if (!replaces) keys.read(to, [&](const Entry& entry) { is_taken = static_cast<bool>(entry); });
  if (is_taken) return Copied::kTaken;
  if (from != to) keys.put(to, {source.value, source.envelope, source.expiry});
  return Copied::kDone;
}

template <bool kReplaces>
void rename_key(Call& call) {
  call.atomically([&] {
    const Copied copied = copy_key(call.keys, call.key(1), call.key(2), kReplaces);
    if (copied == Copied::kNoSource) refuse("no such key");
    if (copied == Copied::kDone && call.args[1] != call.args[2]) call.keys.erase(call.key(1));
    kReplaces ? call.reply.ok() : call.reply.integer(copied == Copied::kDone ? 1 : 0);
  });
}

void transfer(Call& call, std::string_view to, bool replaces, bool moves) {
  if (to == call.key(1)) refuse("source and destination objects are the same");
  call.atomically([&] {
    const bool is_done = copy_key(call.keys, call.key(1), to, replaces) == Copied::kDone;
    if (is_done && moves) call.keys.erase(call.key(1));
    call.reply.integer(is_done ? 1 : 0);
  });
}

void move_key(Call& call) { transfer(call, call.key_in(call.database(2), 1), false, true); }

void copy(Call& call) {
  unsigned database = call.session.database;
  bool replaces = false;
  for (std::size_t arg = 3; arg < call.args.size(); ++arg) {
    if (call.is(arg, "replace")) {
      replaces = true;
    } else if (call.is(arg, "db") && arg + 1 < call.args.size()) {
      database = call.database(++arg);
    } else {
      refuse_syntax();
    }
  }
  transfer(call, call.key_in(database, 2), replaces, false);
}

void dump(Call& call) {
  call.read(Kind::kAbsent, [&](const Entry& entry) {
    entry ? call.reply.bulk(dump_of(entry)) : call.reply.null();
  });
}

void restore(Call& call) {
  bool replaces = false;
  bool is_absolute = false;
  for (std::size_t arg = 4; arg < call.args.size(); ++arg) {
    if (call.is(arg, "replace")) {
      replaces = true;
    } else if (call.is(arg, "absttl")) {
      is_absolute = true;
    } else if ((call.is(arg, "idletime") || call.is(arg, "freq")) && arg + 1 < call.args.size()) {
      call.integer(++arg);
    } else {
      refuse_syntax();
    }
  }
  call.revise(Kind::kAbsent, [&](const Entry& old, std::string& next, Expiry& expiry) {
    if (old && !replaces) throw Refusal{"BUSYKEY Target key name already exists."};
    if (call.integer(2) < 0) refuse("Invalid TTL value, must be >= 0");
    const Expiry base = is_absolute || call.integer(2) == 0 ? 0 : call.keys.now();
    expiry = static_cast<Expiry>(call.time(2, 1, base));
    Restored restored = restore_from(call.args[3], call.session.server_.settings().max_value);
    wrap(next = std::move(restored.value), {restored.kind});
    call.reply.ok();
    return Revision::kSet;
  });
}

/// Replies with the encoding that Redis would choose for such a value. Tools ask for it, although
/// it has no meaning here.
void get_encoding(Call& call) {
  constexpr std::size_t kLongestEmbedded = 44;
  call.keys.read(call.key(2), [&](const Entry& entry) {
    if (!entry) return call.reply.null();
    if (!entry.is_string()) return call.reply.bulk("listpack");
    if (strict_integer(entry.value)) return call.reply.bulk("int");
    call.reply.bulk(entry.value.size() <= kLongestEmbedded ? "embstr" : "raw");
  });
}

/// Collects, already encoded as replies, the keys of the session's database that a scan visits.
class NameList {
 public:
  explicit NameList(Call& call) : call_{call}, names_{call.session.server_.settings().max_unread} {}

  void add_if(std::string_view stored, FunctionRef<bool(std::string_view)> admits) {
    const std::optional<Name> name = Name::of(stored);
    if (!name || name->database != call_.session.database || !admits(name->key)) return;
    Writer{names_}.bulk(name->key);
    ++count_;
  }

  void reply() {
    call_.reply.array(count_);
    call_.reply.splice(names_);
  }

 private:
  Call& call_;
  Buffer names_;
  std::size_t count_ = 0;
};

void list_keys(Call& call) {
  NameList names_met{call};
  call.keys.for_each([&](std::string_view stored, const Entry&) {
    names_met.add_if(stored, [&](std::string_view key) { return matches(call.args[1], key); });
  });
  names_met.reply();
}

void scan_keys(Call& call) {
  const ScanOptions options{call, 1};
  NameList names_met{call};
  const std::uint64_t next = call.keys.scan(
      options.cursor, options.count, [&](std::string_view stored, const Entry& entry) {
        if (options.type && !spells(*options.type, type_of(entry))) return;
        names_met.add_if(stored, [&](std::string_view key) { return options.admits(key); });
      });
  call.reply.array(2);
  call.reply.bulk(std::to_string(next));
  names_met.reply();
}

void get_random_key(Call& call) {
  constexpr std::size_t kKeysAtOnce = 32;
  std::vector<std::string> met;
  const auto note = [&](std::string_view stored, const Entry&) {
    const std::optional<Name> name = Name::of(stored);
    if (name && name->database == call.session.database) met.emplace_back(name->key);
  };
  for (std::uint64_t cursor : {random_word() % Keyspace::kCursorPlaces, std::uint64_t{0}}) {
    while (met.empty() && (cursor = call.keys.scan(cursor, kKeysAtOnce, note)) != 0) {
    }
  }
  met.empty() ? call.reply.null() : call.reply.bulk(met[scale_to(random_word(), met.size())]);
}

void count_keys(Call& call) {
  std::size_t count = 0;
  call.keys.for_each([&](std::string_view stored, const Entry&) {
    const std::optional<Name> name = Name::of(stored);
    count += name && name->database == call.session.database ? 1 : 0;
  });
  call.reply.integer(count);
}

template <bool kAll>
void flush(Call& call) {
  if (call.args.size() > 2 ||
      (call.args.size() == 2 && !call.is(1, "sync") && !call.is(1, "async")))
    refuse_syntax();
  call.keys.flush(kAll ? std::nullopt : std::optional{call.session.database});
  call.reply.ok();
}

}  // namespace

std::vector<Command> key_commands() {
  constexpr unsigned kReads = Command::kReads;
  constexpr unsigned kWrites = Command::kWrites;
  return {
      on_keys("del", -2, erase_keys, kWrites, {1, -1, 1}),
      on_keys("unlink", -2, erase_keys, kWrites, {1, -1, 1}),
      on_keys("exists", -2, count_present, kReads, {1, -1, 1}),
      on_keys("touch", -2, count_present, kReads, {1, -1, 1}),
      reader("type", 2, get_type),
      writer("expire", -3, expire<1000, false>),
      writer("pexpire", -3, expire<1, false>),
      writer("expireat", -3, expire<1000, true>),
      writer("pexpireat", -3, expire<1, true>),
      reader("ttl", 2, get_expiry<1000, false>),
      reader("pttl", 2, get_expiry<1, false>),
      reader("expiretime", 2, get_expiry<1000, true>),
      reader("pexpiretime", 2, get_expiry<1, true>),
      writer("persist", 2, persist),
      on_keys("rename", 3, rename_key<true>, kWrites, {1, 2, 1}),
      on_keys("renamenx", 3, rename_key<false>, kWrites, {1, 2, 1}),
      on_keys("copy", -3, copy, kWrites, {1, 2, 1}),
      writer("move", 3, move_key),
      reader("dump", 2, dump),
      writer("restore", -4, restore),
      family("object"),
      on_keys("object|encoding", 3, get_encoding, kReads, {2, 2, 1}),
      {"object|help", 2, list_subcommands},
      {"keys", 2, list_keys, kReads},
      {"scan", -2, scan_keys, kReads},
      {"randomkey", 1, get_random_key, kReads},
      {"dbsize", 1, count_keys, kReads},
      {"flushdb", -1, flush<false>, kWrites},
      {"flushall", -1, flush<true>, kWrites},
  };
}

}  // namespace pippin::serve::resp
