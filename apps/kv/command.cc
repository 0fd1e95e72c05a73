#include <unistd.h>

#include <cstdio>
#include <memory>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/kv/dump.h"
#include "base/fail.h"
#include "base/text.h"
#include "runtime/log.h"

namespace pippin::apps {
namespace {

struct KvArguments {
  std::string fabric;
  kv::Options options;
  std::string key;
  std::optional<std::string> value;
  std::vector<std::string> keys;
  Duration ttl{};
  std::string prefix;
  std::string from;
  std::optional<std::string> to;
  std::uint64_t limit = SIZE_MAX;
  bool keys_only = false;
  std::string file;
  Duration period{};
};

/// Returns `text` unchanged if it is safe to print on a terminal and in tab-separated output.
/// Otherwise returns it quoted and escaped.
std::string shown(std::string_view text) {
  const std::string escaped = fmt::format("{:?}", text);
  return escaped.size() == text.size() + 2 && !text.empty() ? std::string{text} : escaped;
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

std::string read_standard_input() {
  std::string bytes;
  std::array<char, std::size_t{64} * 1024> piece{};
  while (const std::size_t size = std::fread(piece.data(), 1, piece.size(), stdin)) {
    bytes.append(piece.data(), size);
    if (bytes.size() <= kv::kMaxValueSize) continue;
    fail(Errc::kInvalidArgument, "standard input is past the limit of {} for a value",
         format_size(kv::kMaxValueSize));
  }
  if (std::ferror(stdin) != 0)
    fail(Errc::kInvalidArgument, "cannot read standard input: {}", describe_errno(errno));
  return bytes;
}

void with_store(KvArguments& arguments, bool creates, FunctionRef<void(const kv::Store&)> use) {
  check_is_separate_node(arguments.fabric);
  arguments.options.create = creates;
  run({.cores = 1, .pin = false, .stop_on_signal = true},
      [&] { use(kv::Store::open(arguments.fabric, arguments.options)); });
}

void get_key(KvArguments& arguments) {
  std::optional<std::string> value;
  with_store(arguments, false, [&](const kv::Store& store) { value = store.get(arguments.key); });
  if (!value) fail(Errc::kNotFound, "there is no key {}", quote(arguments.key));
  print(::isatty(STDOUT_FILENO) == 1 ? shown(*value) + '\n' : *value);
}

void put_key(KvArguments& arguments) {
  const std::string value = arguments.value ? *arguments.value : read_standard_input();
  const kv::Ttl ttl = arguments.ttl != Duration{} ? arguments.ttl : kv::Ttl{};
  with_store(arguments, true,
             [&](const kv::Store& store) { store.put(arguments.key, value, ttl); });
}

void erase_keys(KvArguments& arguments) {
  std::string missing;
  with_store(arguments, false, [&](const kv::Store& store) {
    for (const std::string& key : arguments.keys) {
      if (!store.erase(key)) add_with_comma(missing, quote(key));
    }
  });
  if (!missing.empty()) fail(Errc::kNotFound, "there was no key {}", missing);
}

void scan_keys(KvArguments& arguments) {
  const kv::Range range{arguments.prefix, arguments.from, arguments.to, arguments.limit};
  // Output is buffered and printed through `run_blocking`. Otherwise a slow reader of the output
  // would block this core, and with it memory reclamation for every client.
  std::string lines;
  const auto flush = [&] {
    run_blocking([&] { print(lines); });
    lines.clear();
  };
  const auto show = [&](std::string_view key, std::string_view value) {
    lines += arguments.keys_only ? shown(key) + '\n' : shown(key) + '\t' + shown(value) + '\n';
    if (lines.size() >= std::size_t{64} * 1024) flush();
    return std::ferror(stdout) == 0;
  };
  with_store(arguments, false, [&](const kv::Store& store) {
    if (store.description().ordered) {
      store.scan(range, show);
    } else {
      kv::Cursor cursor = store.cursor();
      for (std::size_t left = range.limit; left != 0 && cursor.next();) {
        const std::string_view key = cursor.key();
        if (!key.starts_with(range.prefix) || key < range.from || (range.to && key >= *range.to))
          continue;
        left = show(key, cursor.value()) ? left - 1 : 0;
      }
    }
    flush();
  });
}

void dump_keys(KvArguments& arguments) {
  check_is_separate_node(arguments.fabric);
  outlive_the_terminal();
  try {
    run({.cores = 1, .pin = false, .stop_on_signal = true}, [&] {
      std::optional<std::uint64_t> count;
      for (Time next = Clock::now();; sleep_until(next += arguments.period)) {
        try {
          count =
              replace_dump(arguments.fabric, arguments.options, arguments.file, count.value_or(0));
          fmt::print("dumped {}\n", counted(*count, "key"));
          std::fflush(stdout);
        } catch (const Error& error) {
          if (!count) throw;
          runtime::log("this dump has failed, and the last one stays: {}", error.what());
        }
        if (arguments.period == Duration{}) return;
        next = std::max(next, Clock::now() - arguments.period);
      }
    });
  } catch (const Error& error) {
    if (error.code() != Errc::kInterrupted || arguments.period == Duration{}) throw;
  }
}

void restore_keys(KvArguments& arguments) {
  check_is_separate_node(arguments.fabric);
  const auto anywhere = kv::SnapshotFolder::of_directory("");
  const std::string& name = arguments.options.name;
  run({.cores = 1, .pin = false, .stop_on_signal = true},
      [&] { kv::check_dump(*anywhere, arguments.file, name); });
  with_store(arguments, true, [&](const kv::Store& store) {
    fmt::print("restored {}\n",
               counted(kv::restore_store(store, *anywhere, arguments.file, name), "key"));
  });
}

}  // namespace

void add_kv_command(CLI::App& app) {
  const auto arguments = std::make_shared<KvArguments>();
  CLI::App& command = *app.add_subcommand("kv", "Read and write the keys of a running store");
  command.require_subcommand(1);
  const auto add_action = [&](const char* name, const char* help,
                              void (*act)(KvArguments&)) -> CLI::App& {
    CLI::App& action = *command.add_subcommand(name, help);
    action.fallthrough();
    action.callback([arguments, act] { act(*arguments); });
    return action;
  };
  command
      .add_option("--fabric", arguments->fabric,
                  "A memory node or a cluster, such as shm://NAME or etcd://HOST:PORT/NAME")
      ->type_name("URL");
  command.add_option("--store", arguments->options.name, "Which of its stores")
      ->type_name("NAME")
      ->capture_default_str();
  add_fabric_flags(command, arguments->options.fabric);

  add_action("get", "Print a key's value", get_key).add_option("KEY", arguments->key)->required();

  CLI::App& put = add_action("put", "Set a key's value", put_key);
  put.add_option("KEY", arguments->key)->required();
  put.add_option("VALUE", arguments->value, "Without one, all of standard input");
  add_duration_flag(put, "--ttl", arguments->ttl,
                    "How long the key is to live, such as 90s (for ever)", std::chrono::years{100});
  put.add_option("--index", arguments->options.index,
                 "For a new store: hash (the default) or tree");

  add_action("erase", "Remove keys", erase_keys)
      .add_option("KEY", arguments->keys)
      ->required()
      ->take_all();

  CLI::App& scan =
      add_action("scan", "List keys and values; with the tree index, in order", scan_keys);
  scan.add_option("--prefix", arguments->prefix, "Only keys that start with this")
      ->type_name("TEXT");
  scan.add_option("--from", arguments->from, "Only keys from this on")->type_name("KEY");
  scan.add_option("--to", arguments->to, "Only keys below this")->type_name("KEY");
  add_number_flag(scan, "--limit", "At most so many", {0, UINT64_MAX},
                  [arguments](std::uint64_t limit) { arguments->limit = limit; });
  scan.add_flag("--keys-only", arguments->keys_only, "Leave out the values");

  CLI::App& dump =
      add_action("dump", "Write the store as it is at one moment, while others work on", dump_keys);
  dump.add_option("FILE", arguments->file)->required();
  add_duration_flag(dump, "--every", arguments->period, "Do so again and again, until stopped");

  CLI::App& restore = add_action("restore", "Put the keys of a dump", restore_keys);
  restore.add_option("FILE", arguments->file)->required();
  restore.add_option("--index", arguments->options.index,
                     "For a new store: hash (the default) or tree");
}

}  // namespace pippin::apps
