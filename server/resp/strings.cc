#include "server/resp/call.h"
#include "server/resp/subsequence.h"

namespace pippin::serve::resp {
namespace {

void reply_with_string(Call& call, const Entry& entry) {
  entry.is_string() ? call.reply.bulk(entry.value) : call.reply.null();
}

/// Keeps the flags that a memcached client has given the key.
Revision set_string(std::string& next, const Entry& old) {
  wrap(next, {.flags = old.envelope.flags});
  return Revision::kSet;
}

/// The options of SET and GETEX.
struct SetOptions {
  SetOptions(const Call& call, std::size_t first, bool is_set) {
    const auto choose = [](std::string_view& choice, std::string_view option) {
      if (!choice.empty() && choice != option) refuse_syntax();
      choice = option;
    };
    for (std::size_t arg = first; arg < call.args.size(); ++arg) {
      const auto one_of = [&](std::initializer_list<std::string_view> options) {
        const auto* const found =
            std::ranges::find_if(options, [&](auto option) { return call.is(arg, option); });
        return found != options.end() ? *found : "";
      };
      if (const std::string_view unit = one_of({"ex", "px", "exat", "pxat"});
          !unit.empty() && arg + 1 < call.args.size()) {
        choose(timing, unit);
        time_arg = ++arg;
      } else if (const std::string_view word = one_of({is_set ? "keepttl" : "persist"});
                 !word.empty()) {
        choose(timing, word);
      } else if (is_set && !one_of({"nx", "xx"}).empty()) {
        choose(condition, one_of({"nx", "xx"}));
      } else if (is_set && call.is(arg, "get")) {
        gets = true;
      } else {
        refuse_syntax();
      }
    }
  }

  Expiry expiry(const Call& call) const {
    if (time_arg == 0) return 0;
    if (call.integer(time_arg) <= 0) call.refuse_time();
    return static_cast<Expiry>(call.time(time_arg, timing.starts_with('p') ? 1 : 1000,
                                         timing.ends_with("at") ? 0 : call.keys.now()));
  }

  std::string_view condition;
  std::string_view timing;
  std::size_t time_arg = 0;
  bool gets = false;
};

void get(Call& call) {
  call.read(Kind::kString, [&](const Entry& entry) { reply_with_string(call, entry); });
}

/// None if the SET depends on what the key holds.
std::optional<Put> put_of_set(const Call& call) {
  if (call.args.size() == 3) [[likely]]
    return Put{call.args[2]};
  const SetOptions options{call, 3, true};
  if (!options.condition.empty() || options.gets || options.timing == "keepttl") return {};
  return Put{.value = call.args[2], .expiry = options.expiry(call)};
}

template <std::int64_t kUnit>
std::optional<Put> put_for_a_time(const Call& call) {
  if (call.integer(2) <= 0) call.refuse_time();
  return Put{.value = call.args[3],
             .expiry = static_cast<Expiry>(call.time(2, kUnit, call.keys.now()))};
}

void set_with_options(Call& call) {
  const SetOptions options{call, 3, true};
  const Expiry expiry = options.expiry(call);
  call.revise(options.gets ? Kind::kString : Kind::kAbsent,
              [&](const Entry& old, std::string& next, Expiry& next_expiry) {
                const bool applies = options.condition != (old ? "nx" : "xx");
                if (options.gets) {
                  reply_with_string(call, old);
                } else {
                  applies ? call.reply.ok() : call.reply.null();
                }
                if (!applies) return Revision::kKeep;
                if (options.timing != "keepttl") next_expiry = expiry;
                return set_string(next = call.args[2], {});
              });
}

void set(Call& call) {
  const std::optional<Put> put = call.command.put_of(call);
  if (!put) return set_with_options(call);
  call.keys.put(call.key(1), *put);
  call.reply.ok();
}

void set_if_absent(Call& call) {
  call.revise(Kind::kAbsent, [&](const Entry& old, std::string& next, Expiry&) {
    call.reply.integer(old ? 0 : 1);
    return old ? Revision::kKeep : set_string(next = call.args[2], {});
  });
}

void get_and_set(Call& call) {
  call.revise(Kind::kString, [&](const Entry& old, std::string& next, Expiry& expiry) {
    reply_with_string(call, old);
    expiry = 0;
    return set_string(next = call.args[2], {});
  });
}

void get_and_erase(Call& call) {
  call.revise(Kind::kString, [&](const Entry& old, std::string&, Expiry&) {
    reply_with_string(call, old);
    return Revision::kErase;
  });
}

void get_and_retime(Call& call) {
  const SetOptions options{call, 2, false};
  if (options.timing.empty()) return get(call);
  call.revise(Kind::kString, [&](const Entry& old, std::string&, Expiry& expiry) {
    reply_with_string(call, old);
    if (old) expiry = options.expiry(call);
    return expiry != old.expiry ? Revision::kRetime : Revision::kKeep;
  });
}

void get_many(Call& call) {
  call.keys.read_together(call.all_keys(), [&](std::size_t index, const Entry& entry) {
    if (index == 0) {
      call.rewind();
      call.reply.array(call.args.size() - 1);
    }
    call.core_state.count_look_up(static_cast<bool>(entry));
    reply_with_string(call, entry);
  });
}

template <bool kOnlyIfAbsent>
void set_many(Call& call) {
  if (call.args.size() % 2 == 0) throw Refusal{wrong_arity(call.command.name)};
  const std::vector<std::string_view> keys = call.all_keys();
  call.atomically([&] {
    bool is_barred = false;
    for (const std::string_view key : kOnlyIfAbsent ? keys : std::vector<std::string_view>{})
      call.keys.read(key, [&](const Entry& entry) { is_barred |= static_cast<bool>(entry); });
    for (std::size_t i = 0; i < keys.size() && !is_barred; ++i)
      call.keys.put(keys[i], {call.args[2 * i + 2]});
    kOnlyIfAbsent ? call.reply.integer(is_barred ? 0 : 1) : call.reply.ok();
  });
}

void append(Call& call) {
  call.revise(Kind::kString, [&](const Entry& old, std::string& next, Expiry&) {
    call.check_size(old.value.size() + call.args[2].size());
    call.reply.integer(next.append(old.value).append(call.args[2]).size());
    return set_string(next, old);
  });
}

void get_length(Call& call) {
  call.read(Kind::kString, [&](const Entry& entry) { call.reply.integer(entry.value.size()); });
}

void get_range(Call& call) {
  std::int64_t first = call.integer(2);
  std::int64_t last = call.integer(3);
  call.read(Kind::kString, [&](const Entry& entry) {
    if (first < 0 && last < first) return call.reply.bulk("");
    const std::int64_t size = std::ssize(entry.value);
    first = std::max<std::int64_t>(first < 0 ? size + first : first, 0);
    last = std::min(std::max<std::int64_t>(last < 0 ? size + last : last, 0), size - 1);
    call.reply.bulk(first > last ? ""
                                 : entry.value.substr(static_cast<std::size_t>(first),
                                                      static_cast<std::size_t>(last - first + 1)));
  });
}

void set_range(Call& call) {
  if (call.integer(2) < 0) refuse("offset is out of range");
  const auto offset = static_cast<std::size_t>(call.integer(2));
  const std::string_view patch = call.args[3];
  call.revise(Kind::kString, [&](const Entry& old, std::string& next, Expiry&) {
    const std::size_t size = std::max(old.value.size(), patch.empty() ? 0 : offset + patch.size());
    call.reply.integer(size);
    if (patch.empty()) return Revision::kKeep;
    call.check_size(size);
    next.append(old.value).resize(size);
    return set_string(next.replace(offset, patch.size(), patch), old);
  });
}

void add(Call& call, std::int64_t amount) {
  call.revise(Kind::kString, [&](const Entry& old, std::string& next, Expiry&) {
    const std::int64_t sum = add_integers(old ? to_integer(old.value) : 0, amount);
    call.reply.integer(sum);
    fmt::format_to(std::back_inserter(next), "{}", sum);
    return set_string(next, old);
  });
}

void subtract(Call& call) {
  if (call.integer(2) == INT64_MIN) refuse("decrement would overflow");
  add(call, -call.integer(2));
}

void add_float(Call& call) {
  call.revise(Kind::kString, [&](const Entry& old, std::string& next, Expiry&) {
    const long double before = old ? to_float(old.value) : 0;
    next = add_floats(before, to_float(call.args[2]));
    call.reply.bulk(next);
    return set_string(next, old);
  });
}

void common_subsequence(Call& call) {
  std::array<std::string, 2> texts;
  call.keys.read_together(call.all_keys(), [&](std::size_t index, const Entry& entry) {
    if (entry && !entry.is_string()) refuse("The specified keys must contain string values");
    texts.at(index) = entry.value;
  });
  reply_with_subsequence(call, texts[0], texts[1]);
}

}  // namespace

std::vector<Command> string_commands() {
  return {
      reader("get", 2, get),
      setter("set", -3, set, put_of_set),
      setter("setex", 4, set, put_for_a_time<1000>),
      setter("psetex", 4, set, put_for_a_time<1>),
      writer("setnx", 3, set_if_absent),
      writer("getset", 3, get_and_set),
      writer("getdel", 2, get_and_erase),
      writer("getex", -2, get_and_retime),
      on_keys("mget", -2, get_many, Command::kReads, {1, -1, 1}),
      on_keys("mset", -3, set_many<false>, Command::kWrites, {1, -1, 2}),
      on_keys("msetnx", -3, set_many<true>, Command::kWrites, {1, -1, 2}),
      writer("append", 3, append),
      reader("strlen", 2, get_length),
      reader("getrange", 4, get_range),
      reader("substr", 4, get_range),
      writer("setrange", 4, set_range),
      writer("incr", 2, [](Call& call) { add(call, 1); }),
      writer("decr", 2, [](Call& call) { add(call, -1); }),
      writer("incrby", 3, [](Call& call) { add(call, call.integer(2)); }),
      writer("decrby", 3, subtract),
      writer("incrbyfloat", 3, add_float),
      on_keys("lcs", -3, common_subsequence, Command::kReads, {1, 2, 1}),
  };
}

}  // namespace pippin::serve::resp
