#include <cmath>
#include <unordered_map>

#include "base/text.h"
#include "server/resp/call.h"
#include "server/resp/fields.h"

namespace pippin::serve::resp {
namespace {

using MaybeText = std::optional<std::string_view>;

/// The new value of each field that changes. A field without a value is to be deleted.
using FieldChanges = std::unordered_map<std::string_view, MaybeText>;

MaybeText value_in(const Entry& hash, std::string_view name) {
  for (std::string_view rest = hash.value; !rest.empty();) {
    if (const Field field = take_field(rest); field.name == name) return field.value;
  }
  return std::nullopt;
}

/// Writes the old fields to `next`, with `changes` applied. Removes the applied changes from
/// `changes`.
void carry_over(const Entry& old, FieldChanges& changes, std::string& next) {
  for (std::string_view rest = old.value; !rest.empty();) {
    const Field field = take_field(rest);
    const auto change = changes.size() == 1 && changes.begin()->first != field.name
                            ? changes.end()
                            : changes.find(field.name);
    const MaybeText value =
        change == changes.end() ? field.value : changes.extract(change).mapped();
    if (value) add_field(next, {field.name, *value});
  }
}

Revision set_hash(const Call& call, std::string& next) {
  if (next.empty()) return Revision::kErase;
  call.check_size(next.size());
  wrap(next, {Kind::kHash});
  return Revision::kSet;
}

/// `pairs` has alternating names and values. Returns how many fields are new.
std::size_t merge(const Entry& old, Arguments pairs, std::string& next) {
  FieldChanges changes;
  for (std::size_t i = 0; i < pairs.size(); i += 2) changes[pairs[i]] = pairs[i + 1];
  carry_over(old, changes, next);
  const std::size_t added = changes.size();
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    if (const auto change = changes.extract(pairs[i]))
      add_field(next, {pairs[i], change.mapped().value_or("")});
  }
  return added;
}

template <bool kCounts>
void set_fields(Call& call) {
  if (call.args.size() % 2 != 0) throw Refusal{wrong_arity(call.command.name)};
  call.revise(Kind::kHash, [&](const Entry& old, std::string& next, Expiry&) {
    const std::size_t added = merge(old, call.args.subspan(2), next);
    kCounts ? call.reply.integer(added) : call.reply.ok();
    return set_hash(call, next);
  });
}

/// `change` is given the field's value, writes the reply, and returns the new value, or nothing to
/// leave the field unchanged.
void change_field(Call& call, FunctionRef<std::optional<std::string>(MaybeText)> change) {
  call.revise(Kind::kHash, [&](const Entry& old, std::string& next, Expiry&) {
    const std::optional<std::string> value = change(value_in(old, call.args[2]));
    if (!value) return Revision::kKeep;
    merge(old, std::array<std::string_view, 2>{call.args[2], *value}, next);
    return set_hash(call, next);
  });
}

void set_field_if_absent(Call& call) {
  change_field(call, [&](MaybeText old) {
    call.reply.integer(old ? 0 : 1);
    return old ? std::nullopt : std::optional<std::string>{call.args[3]};
  });
}

void add_to_field(Call& call) {
  const std::int64_t amount = call.integer(3);
  change_field(call, [&](MaybeText old) {
    const std::int64_t sum =
        add_integers(to_integer(old.value_or("0"), "hash value is not an integer"), amount);
    call.reply.integer(sum);
    return std::to_string(sum);
  });
}

void add_float_to_field(Call& call) {
  const long double amount = to_float(call.args[3]);
  if (std::isinf(amount)) refuse("value is NaN or Infinity");
  change_field(call, [&](MaybeText old) {
    std::string sum = add_floats(to_float(old.value_or("0"), "hash value is not a float"), amount);
    call.reply.bulk(sum);
    return sum;
  });
}

void erase_fields(Call& call) {
  call.revise(Kind::kHash, [&](const Entry& old, std::string& next, Expiry&) {
    FieldChanges changes;
    for (const std::string_view name : call.args.subspan(2)) changes[name] = std::nullopt;
    const std::size_t named = changes.size();
    carry_over(old, changes, next);
    call.reply.integer(named - changes.size());
    return named == changes.size() ? Revision::kKeep : set_hash(call, next);
  });
}

void get_field(Call& call) {
  call.read(Kind::kHash, [&](const Entry& hash) {
    const MaybeText value = value_in(hash, call.args[2]);
    value ? call.reply.bulk(*value) : call.reply.null();
  });
}

void get_fields(Call& call) {
  call.read(Kind::kHash, [&](const Entry& hash) {
    FieldChanges values;
    for (const std::string_view name : call.args.subspan(2)) values[name] = std::nullopt;
    for (std::string_view rest = hash.value; !rest.empty();) {
      const Field field = take_field(rest);
      if (const auto wanted = values.find(field.name); wanted != values.end())
        wanted->second = field.value;
    }
    call.reply.array(call.args.size() - 2);
    for (const std::string_view name : call.args.subspan(2)) {
      const MaybeText value = values[name];
      value ? call.reply.bulk(*value) : call.reply.null();
    }
  });
}

template <bool kNames, bool kValues>
void list_fields(Call& call) {
  call.read(Kind::kHash, [&](const Entry& hash) {
    const std::vector<Field> fields = fields_of(hash.value);
    (kNames && kValues) ? call.reply.map(fields.size()) : call.reply.array(fields.size());
    for (const Field& field : fields) {
      if (kNames) call.reply.bulk(field.name);
      if (kValues) call.reply.bulk(field.value);
    }
  });
}

void count_fields(Call& call) {
  call.read(Kind::kHash,
            [&](const Entry& hash) { call.reply.integer(fields_of(hash.value).size()); });
}

void has_field(Call& call) {
  call.read(Kind::kHash,
            [&](const Entry& hash) { call.reply.integer(value_in(hash, call.args[2]) ? 1 : 0); });
}

void get_field_length(Call& call) {
  call.read(Kind::kHash, [&](const Entry& hash) {
    call.reply.integer(value_in(hash, call.args[2]).value_or("").size());
  });
}

/// Returns all fields in one reply, as Redis does for a small hash.
void scan_fields(Call& call) {
  if (!parse_integer<std::uint64_t>(call.args[2])) refuse("invalid cursor");
  call.read(Kind::kHash, [&](const Entry& hash) {
    std::vector<Field> fields = fields_of(hash.value);
    if (hash) {
      const ScanOptions options{call, 2};
      std::erase_if(fields, [&](const Field& field) { return !options.admits(field.name); });
    }
    call.reply.array(2);
    call.reply.bulk("0");
    call.reply.array(2 * fields.size());
    for (const Field& field : fields) {
      call.reply.bulk(field.name);
      call.reply.bulk(field.value);
    }
  });
}

/// With a negative count, a field may be drawn more than once.
std::vector<Field> draw_fields(std::vector<Field> fields, std::int64_t count) {
  if (count >= std::ssize(fields)) return fields;
  std::vector<Field> drawn;
  while (!fields.empty() && std::ssize(drawn) < std::abs(count)) {
    Field& chosen = fields[scale_to(random_word(), fields.size())];
    drawn.push_back(chosen);
    if (count < 0) continue;
    chosen = fields.back();
    fields.pop_back();
  }
  return drawn;
}

void get_random_fields(Call& call) {
  constexpr std::int64_t kMostRepeats = 1'000'000;
  const bool has_count = call.args.size() > 2;
  const std::int64_t count = has_count ? call.integer(2) : 1;
  if (count < -kMostRepeats) refuse("value is out of range; the limit is a million repeats");
  const bool with_values = call.args.size() > 3;
  if (call.args.size() > 4 || (with_values && !call.is(3, "withvalues"))) refuse_syntax();
  if (with_values && count > INT64_MAX / 2) refuse("value is out of range");
  call.read(Kind::kHash, [&](const Entry& hash) {
    const std::vector<Field> drawn = draw_fields(fields_of(hash.value), count);
    if (!has_count) return drawn.empty() ? call.reply.null() : call.reply.bulk(drawn[0].name);
    const bool nests = with_values && call.reply.version == 3;
    call.reply.array(drawn.size() * (with_values && !nests ? 2 : 1));
    for (const Field& field : drawn) {
      if (nests) call.reply.array(2);
      call.reply.bulk(field.name);
      if (with_values) call.reply.bulk(field.value);
    }
  });
}

}  // namespace

std::vector<Command> hash_commands() {
  return {
      writer("hset", -4, set_fields<true>),
      writer("hmset", -4, set_fields<false>),
      writer("hsetnx", 4, set_field_if_absent),
      writer("hincrby", 4, add_to_field),
      writer("hincrbyfloat", 4, add_float_to_field),
      writer("hdel", -3, erase_fields),
      reader("hget", 3, get_field),
      reader("hmget", -3, get_fields),
      reader("hgetall", 2, list_fields<true, true>),
      reader("hkeys", 2, list_fields<true, false>),
      reader("hvals", 2, list_fields<false, true>),
      reader("hlen", 2, count_fields),
      reader("hexists", 3, has_field),
      reader("hstrlen", 3, get_field_length),
      reader("hscan", -3, scan_fields),
      reader("hrandfield", -2, get_random_fields),
  };
}

}  // namespace pippin::serve::resp
