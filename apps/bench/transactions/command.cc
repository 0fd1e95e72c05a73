#include <iostream>

#include <pippin/pippin.h>

#include "apps/bench/rows.h"
#include "apps/bench/suite.h"
#include "kv/sync/policy.h"

namespace pippin::bench {
namespace {

struct TransactionArguments : FabricArguments {
  std::vector<std::string> policies{"spin", "mcs", "cider"};
  std::vector<std::uint64_t> clients{16};
  std::string index = "hash";
  std::uint64_t memory = 0;
  std::uint64_t scale = 0;
};

/// Empties the store, since a separate memory node still holds the rows of the previous run.
void erase_all(const kv::Store& store) {
  for (kv::Cursor cursor = store.cursor(); cursor.next();) store.erase(cursor.key());
}

Measurement measure_transactions(const kv::Store& store, Database& database, Duration window,
                                 std::uint64_t clients) {
  std::vector<Measurement> of_core(core_count());
  on_each_core([&] {
    Stopwatch stopwatch{window};
    FiberGroup terminals{OnFailure::kCancelOthers};
    for (std::uint64_t i = 0; i < clients; ++i) {
      terminals.spawn([&, client = static_cast<std::uint32_t>(this_core() * clients + i)] {
        Random random{random_word()};
        stopwatch.repeat([&] { database.transact(store, client, random); });
      });
    }
    terminals.join();
    of_core[this_core()] = stopwatch.result();
  });
  for (const Measurement& each : std::span{of_core}.subspan(1)) of_core.front() += each;
  return of_core.front();
}

void measure_policies(Sheet& sheet, const TransactionArguments& arguments, const std::string& suite,
                      Database& database) {
  const std::uint64_t memory =
      arguments.memory != 0 ? arguments.memory : database.size_in_bytes() + 2 * kGiB;
  for (const std::string& policy : arguments.policies) {
    std::cerr << fmt::format("loading the database for {}\n", policy);
    const auto store = kv::Store::open(arguments.fabric, {.memory = memory,
                                                          .name = suite + '-' + arguments.index,
                                                          .index = arguments.index,
                                                          .sync = policy,
                                                          .fabric = arguments.options});
    erase_all(store);
    database.load(store);
    for (const std::uint64_t clients : arguments.clients) {
      const kv::Statistics before = store.statistics();
      const Measurement measurement =
          measure_transactions(store, database, arguments.window, clients);
      const kv::Statistics after = store.statistics();
      database.check(store);
      const auto per_commit = [&](std::uint64_t kv::Statistics::*counter) {
        return static_cast<double>(after.*counter - before.*counter) /
               static_cast<double>(
                   std::max<std::uint64_t>(after.transactions - before.transactions, 1));
      };
      sheet.add({{"sync", policy}, {"clients_per_core", clients}}, measurement,
                {{"retries_per_commit", per_commit(&kv::Statistics::transaction_retries)},
                 {"verbs_per_commit", per_commit(&kv::Statistics::verbs)},
                 {"consistent", true}});
    }
  }
}

struct Scale {
  std::string name;
  std::string help;
  std::uint64_t usual;
  std::uint64_t most;
  std::uint64_t least = 1;
};

void add_transaction_suite(CLI::App& suites, const std::string& name, const std::string& help,
                           const Scale& scale, std::unique_ptr<Database> (*make)(std::uint64_t)) {
  const auto arguments = std::make_shared<TransactionArguments>();
  arguments->scale = scale.usual;
  CLI::App& command = *suites.add_subcommand(name, help);
  arguments->add_flags(command);
  apps::add_number_flag(command, "--" + scale.name, fmt::format("{} ({})", scale.help, scale.usual),
                        {scale.least, scale.most},
                        [arguments](std::uint64_t count) { arguments->scale = count; });
  add_list(command, "--sync", "The policies (spin,mcs,cider)", arguments->policies,
           [](std::string_view text) { return kv::PolicyChoice::parse(text).name; });
  add_number_list(command, "--clients", "Fibers on each core (16)", arguments->clients,
                  {1, 10'000});
  command.add_option("--index", arguments->index, "hash or tree")
      ->transform(CLI::IsMember({"hash", "tree"}, CLI::ignore_case).description(""))
      ->type_name("INDEX")
      ->capture_default_str();
  apps::add_size_flag(command, "--memory", arguments->memory,
                      "The size of the embedded memory node (the rows and 2 GiB)");
  command.callback([=] {
    Sheet sheet{name};
    sheet.facts().update({{scale.name, arguments->scale}, {"index", arguments->index}});
    const std::unique_ptr<Database> database = make(arguments->scale);
    arguments->run(sheet, [&] { measure_policies(sheet, *arguments, name, *database); });
  });
}

}  // namespace

void add_tpcc_suite(CLI::App& suites) {
  add_transaction_suite(
      suites, "tpcc", "TPC-C's five transactions, with its consistency conditions checked",
      {"warehouses", "How many, of about 100 MiB each", 4, 10'000},
      [](std::uint64_t count) { return make_tpcc(static_cast<std::uint16_t>(count)); });
}

void add_bank_suite(CLI::App& suites) {
  add_transaction_suite(
      suites, "bank", "Transfers between a few accounts, beside audits that only read",
      {"accounts", "How many", 30, 1'000'000, 2},
      [](std::uint64_t count) { return make_bank(static_cast<std::uint32_t>(count)); });
}

void add_tatp_suite(CLI::App& suites) {
  add_transaction_suite(
      suites, "tatp", "TATP's seven transactions",
      {"subscribers", "How many, of about 1 KiB each", 100'000, 1'000'000'000},
      [](std::uint64_t count) { return make_tatp(static_cast<std::uint32_t>(count)); });
}

}  // namespace pippin::bench
