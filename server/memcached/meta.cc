#include "server/memcached/request.h"

namespace pippin::serve::memcached {
namespace {

constexpr std::string_view kBadToken = "CLIENT_ERROR bad token in command line format";

/// The flags of a meta command: each a letter, and perhaps a token.
class MetaFlags {
 public:
  MetaFlags(Call& call, std::size_t first) : call_{call}, words_{call.words.subspan(first)} {
    constexpr std::string_view kKnown = "bcfhklqstuvCDFIJLMNOPRT";
    constexpr std::size_t kLongestOpaque = 32;
    std::uint32_t seen = 0;
    for (const std::string_view word : words_) {
      const std::size_t known = kKnown.find(word[0]);
      if (known == std::string_view::npos) throw Complaint{"CLIENT_ERROR invalid flag"};
      if ((seen >> known & 1) != 0) throw Complaint{"CLIENT_ERROR duplicate flag"};
      if (word[0] == 'O' && word.size() > kLongestOpaque)
        throw Complaint{"CLIENT_ERROR opaque token too long"};
      seen |= 1U << known;
    }
  }

  std::optional<std::string_view> token(char letter) const {
    const auto word = std::ranges::find(words_, letter, [](auto each) { return each[0]; });
    return word != words_.end() ? std::optional{word->substr(1)} : std::nullopt;
  }

  std::span<const std::string_view> words() const { return words_; }
  bool has(char letter) const { return token(letter).has_value(); }

  std::optional<std::uint64_t> number(char letter) const {
    const std::optional<std::string_view> text = token(letter);
    return text ? std::optional{Call::number(*text, kBadToken)} : std::nullopt;
  }

  std::optional<Expiry> expiry(char letter) const {
    const std::optional<std::string_view> text = token(letter);
    return text ? std::optional{call_.expiry(*text, kBadToken)} : std::nullopt;
  }

  /// The index in `letters` of the mode that the flag `M` names, or 0 without that flag.
  std::size_t mode(std::string_view letters, std::string_view otherwise) const {
    const std::string_view text = token('M').value_or(letters.substr(0, 1));
    if (text.size() != 1) throw Complaint{"CLIENT_ERROR incorrect length for M token"};
    if (letters.find(text) == std::string_view::npos) throw Complaint{otherwise};
    return letters.find(text);
  }

  /// Writes the flags that the client asked to have returned, in the request's order: `O`, `k`, and
  /// the letters in `answerable`.
  void echo(const Entry& entry, std::string_view answerable) const {
    Buffer& out = call_.out;
    for (const std::string_view word : words_) {
      if (word[0] == 'O') out.append(' ', word);
      if (word[0] == 'k') out.append(" k", call_.request.key, has('b') ? " b" : "");
      if (answerable.find(word[0]) == std::string_view::npos) continue;
      out.append(' ', word[0]);
      switch (word[0]) {
        case 'c': out.append(entry.version); break;
        case 'f': out.append(entry.envelope.flags); break;
        case 's': out.append(entry.value.size()); break;
        case 't': out.append(seconds_left(entry)); break;
        default: out.append('0');  // The server does not track whether or when a key was read.
      }
    }
  }

  /// Writes a reply without a value. The flag `q` suppresses the reply if it `is_usual`.
  void conclude(std::string_view code, bool is_usual, const Entry& entry = {},
                std::string_view answerable = {}) const {
    if (is_usual && has('q')) return;
    call_.out.append(code);
    echo(entry, answerable);
    call_.out.append(kEnd);
  }

  /// The reply for an entry, with its value if the flag `v` asks.
  void present(const Entry& entry, std::string_view answerable, std::string_view marks = {}) const {
    has('v') ? call_.out.append("VA ", entry.value.size()) : call_.out.append("HD");
    echo(entry, answerable);
    call_.out.append(marks, kEnd);
    if (has('v')) call_.out.append(entry.value, kEnd);
  }

  std::int64_t seconds_left(const Entry& entry) const {
    if (entry.expiry == 0) return -1;
    const Expiry left = entry.expiry - std::min(call_.keys.now(), entry.expiry);
    return static_cast<std::int64_t>(divide_up(left, 1000));
  }

 private:
  Call& call_;
  std::span<const std::string_view> words_;
};

/// The effect of `mg` on an entry. One client wins the right to recompute a value that is absent,
/// stale or about to expire, and the other clients are told that the right is taken.
struct ItemState {
  ItemState(const MetaFlags& flags, const Entry& old) : entry{old} {
    if (!old && flags.has('N')) entry = {.envelope = {}};
    bool is_due = !old;
    // In order, since each flag sees the expiry that earlier flags have set.
    for (const std::string_view word : flags.words()) {
      if (word[0] != 'N' && word[0] != 'T' && word[0] != 'R') continue;
      const Expiry time = flags.expiry(word[0]).value_or(0);
      if (word[0] == 'R') is_due |= entry.expiry != 0 && entry.expiry < time;
      if (word[0] == 'T' || (word[0] == 'N' && !old)) entry.expiry = time;
    }
    if (!entry) return;
    const bool is_stale = (old.envelope.marks & Envelope::kStale) != 0;
    const bool was_won = (old.envelope.marks & Envelope::kWon) != 0;
    const bool wins = !was_won && (is_due || is_stale);
    if (wins) entry.envelope.marks |= Envelope::kWon;
    marks = std::string{was_won ? " Z" : ""} + (is_stale ? " X" : "") + (wins ? " W" : "");
    changes = wins || entry.expiry != old.expiry;
  }

  Entry entry;
  std::string marks;
  bool changes = false;
};

void meta_get(Call& call) {
  const MetaFlags flags{call, 2};
  const auto answer = [&](const ItemState& item_state) {
    call.core_state.count_look_up(static_cast<bool>(item_state.entry));
    item_state.entry ? flags.present(item_state.entry, "cfhlst", item_state.marks)
                     : flags.conclude("EN", true);
  };
  std::optional<ItemState> item_state;
  call.read([&](const Entry& entry) {
    if (!item_state.emplace(flags, entry).changes) answer(*item_state);
  });
  if (!item_state || !item_state->changes) return;

  std::string value;
  call.revise([&](const Entry& old, std::string& next, Expiry& expiry) {
    Entry& entry = item_state.emplace(flags, old).entry;
    entry.value = value = entry.value;
    if (!item_state->changes) return Revision::kKeep;
    wrap(next = value, entry.envelope);
    expiry = entry.expiry;
    return Revision::kSet;
  });
  if (flags.has('c')) item_state->entry.version = call.version_of(value);
  answer(*item_state);
}

void meta_set(Call& call) {
  constexpr std::array<std::string_view, 4> kCodes{"HD", "NS", "EX", "NF"};
  const MetaFlags flags{call, 3};
  std::string value;
  const Call::Storing how{
      static_cast<Call::Mode>(flags.mode("SERAP", "CLIENT_ERROR invalid mode for ms M token")),
      Call::flags(flags.token('F').value_or("0")),
      flags.expiry('T').value_or(0),
      flags.number('C'),
      flags.has('I'),
      flags.has('c') ? &value : nullptr};
  const Call::Stored stored = call.store(how);
  const bool is_stored = stored == Call::Stored::kYes;
  const Entry entry{.version = is_stored && flags.has('c') ? call.version_of(value) : 0};
  flags.conclude(kCodes.at(static_cast<std::size_t>(stored)), is_stored, entry, "c");
}

std::optional<Put> put_of_meta_set(Call& call) {
  const MetaFlags flags{call, 3};
  if (flags.has('M') || flags.has('C') || flags.has('c')) return std::nullopt;
  return Put{call.request.data,
             {.flags = Call::flags(flags.token('F').value_or("0"))},
             flags.expiry('T').value_or(0)};
}

void meta_delete(Call& call) {
  const MetaFlags flags{call, 2};
  const std::optional<std::uint64_t> version = flags.number('C');
  const std::optional<Expiry> touched = flags.expiry('T');
  std::string_view code;
  call.revise([&](const Entry& old, std::string& next, Expiry& expiry) {
    code = !old ? "NF" : is_other_version(old, version) ? "EX" : "HD";
    if (code != "HD") return Revision::kKeep;
    if (!flags.has('I')) return Revision::kErase;
    wrap(next = old.value, {Kind::kString, Envelope::kStale, old.envelope.flags});
    expiry = touched.value_or(expiry);
    return Revision::kSet;
  });
  flags.conclude(code, code == "HD");
}

void meta_count(Call& call) {
  const MetaFlags flags{call, 2};
  const bool adds = flags.mode("I+D-", "CLIENT_ERROR invalid mode for ma M token") < 2;
  const std::uint64_t amount = flags.number('D').value_or(1);
  const std::uint64_t initial = flags.number('J').value_or(0);
  const std::optional<std::uint64_t> version = flags.number('C');
  const std::optional<Expiry> vivified = flags.expiry('N');
  const std::optional<Expiry> touched = flags.expiry('T');
  std::string_view code;
  std::string value;
  Entry result{.envelope = {}};
  call.revise([&](const Entry& old, std::string& next, Expiry& expiry) {
    code = !old && !vivified ? "NF" : old && is_other_version(old, version) ? "EX" : "HD";
    if (code != "HD") return Revision::kKeep;
    value = std::to_string(old ? Call::counted(old, adds, amount) : initial);
    wrap(next = value, {.flags = old.envelope.flags});
    result.expiry = expiry = touched.value_or(old ? expiry : vivified.value_or(0));
    return Revision::kSet;
  });
  if (code != "HD") return flags.conclude(code, false);
  result.value = value;
  if (flags.has('c')) result.version = call.version_of(value);
  if (!flags.has('q')) flags.present(result, "ct");
}

void meta_debug(Call& call) {
  const MetaFlags flags{call, 2};
  call.read([&](const Entry& entry) {
    if (!entry) return call.reply("EN");
    call.out.append("ME ", call.request.key, " exp=", flags.seconds_left(entry),
                    " la=0 cas=", entry.version, " fetch=no cls=1 size=", entry.value.size(), kEnd);
  });
}

}  // namespace

std::vector<Command> meta_commands() {
  using enum Command::Shape;
  using Use = kv::StoreSession::Use;
  return {
      {"mg", meta_get, kKeyed, 2, SIZE_MAX, Use::kGetFirst},
      {"ms", meta_set, kStorage, 3, SIZE_MAX, Use::kPut, put_of_meta_set},
      {"md", meta_delete, kKeyed, 2},
      {"ma", meta_count, kKeyed, 2},
      {"me", meta_debug, kKeyed, 2},
      {"mn", [](Call& call) { call.reply("MN"); }},
  };
}

}  // namespace pippin::serve::memcached
