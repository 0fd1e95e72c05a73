#include <deque>

#include <pippin/kv/store.h>

#include "apps/bench/key_draws.h"
#include "apps/bench/suite.h"
#include "base/fail.h"
#include "etcd/client.h"
#include "kv/store/open.h"
#include "sched/parallel_for.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

struct CallsArguments : FabricArguments {
  std::vector<std::string> calls;
  std::vector<std::uint64_t> value_sizes{32};
  std::vector<std::uint64_t> fibers{1, 64};
  std::string index = "hash";
  std::uint64_t keys = 1'000'000;
  std::uint64_t batch = 64;
  bool is_zipfian = false;
  bool expires = false;
  bool evicts = false;
  bool has_deadline = false;
};

/// One fiber's calls. Each returns for how many keys it counts.
class Caller {
 public:
  Caller(const kv::Store& store, const CallsArguments& arguments, std::string_view value,
         KeyDraws& draws, std::uint64_t number)
      : store_{store},
        draws_{draws},
        value_{value},
        ttl_{arguments.expires ? kv::Ttl{1h} : kv::Ttl{}},

        own_first_{(number + 1) << 40},
        batch_(arguments.batch) {
    for (const HexKey& key : batch_) {
      views_.push_back(key.view());
      pairs_.emplace_back(key.view(), value);
    }
  }

  std::size_t get() { return expect(store_.get(any_key().view(), found_), 1); }
  std::size_t miss() {
    return expect(!store_.get(own_key(draws_.random().bits() >> 24).view(), found_), 1);
  }

  std::size_t put() {
    store_.put(any_key().view(), value_, ttl_);
    return 1;
  }

  std::size_t get_put() { return get() + put(); }

  /// Each fiber keeps a sliding window of keys of its own.
  std::size_t insert_erase() {
    constexpr std::uint64_t kKept = 1024;
    expect(store_.insert(own_key(inserted_++).view(), value_, ttl_), 1);
    if (inserted_ <= kKept) return 1;
    expect(store_.erase(own_key(erased_).view()), 1);
    ++erased_;
    return 2;
  }

  std::size_t modify() {
    const auto rotate = [](std::optional<std::string_view> old, std::string& next) {
      if (old && !old->empty()) next.append(old->substr(1)).push_back(old->front());
      return old.has_value();
    };
    return expect(store_.modify(any_key().view(), rotate), 1);
  }

  std::size_t add() {
    constexpr std::uint64_t kCounters = 1024;
    const std::uint64_t counter = draws_.random().below(kCounters);
    inserted_ = std::max(inserted_, counter + 1);
    store_.add(own_key(counter).view(), 1);
    return 1;
  }

  std::size_t expire() { return expect(store_.expire(any_key().view(), ttl_), 1); }

  std::size_t scan() {
    return store_.scan({.from = any_key().view(), .limit = batch_.size()},
                       [](std::string_view, std::string_view) { return true; });
  }

  std::size_t transact() {
    const HexKey from = any_key();
    const HexKey to = any_key();
    store_.transact({from.view(), to.view()}, [&](kv::Transaction& both) {
      const std::string one = both.get(from.view()).value_or("");
      both.put(from.view(), both.get(to.view()).value_or(""), ttl_);
      both.put(to.view(), one, ttl_);
    });
    return 2;
  }

  std::size_t multi_get() {
    for (HexKey& key : batch_) key = any_key();
    store_.multi_get(views_, values_);
    return expect(std::ranges::all_of(values_, &std::optional<std::string>::has_value),
                  values_.size());
  }

  std::size_t multi_put() {
    for (HexKey& key : batch_) key = any_key();
    store_.multi_put(pairs_, ttl_);
    return pairs_.size();
  }

  /// Half gets and half puts.
  std::size_t pipeline() {
    pipeline_.clear();
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      const HexKey key = any_key();
      i % 2 == 0 ? pipeline_.get(key.view()) : pipeline_.put(key.view(), value_, ttl_);
    }
    store_.run(pipeline_);
    return expect(pipeline_[0].ok, pipeline_.size());
  }

  void erase_own_keys() {
    while (erased_ < inserted_) store_.erase(own_key(erased_++).view());
  }

 private:
  [[gnu::always_inline]] HexKey any_key() { return draws_.next(); }
  HexKey own_key(std::uint64_t number) const { return HexKey{own_first_ + number}; }

  static std::size_t expect(bool is_right, std::size_t keys) {
    if (is_right) [[likely]]
      return keys;
    fail(Errc::kCorrupt,
         "a key of the benchmark was lost or changed; is the node too small, or shared?");
  }

  const kv::Store& store_;
  KeyDraws& draws_;
  std::string_view value_;
  kv::Ttl ttl_;

  std::uint64_t own_first_;
  std::uint64_t inserted_ = 0;
  std::uint64_t erased_ = 0;
  std::string found_;
  std::vector<HexKey> batch_;
  std::vector<std::string_view> views_;
  kv::Store::Pairs pairs_;
  std::vector<std::optional<std::string>> values_;
  kv::Pipeline pipeline_;
};

using Call = std::size_t (Caller::*)();

constexpr std::array<std::string_view, 13> kCallNames{
    "get",    "miss", "put",      "get_put",   "insert_erase", "modify",  "add",
    "expire", "scan", "transact", "multi_get", "multi_put",    "pipeline"};
constexpr std::array<Call, kCallNames.size()> kCalls{
    &Caller::get,          &Caller::miss,     &Caller::put,       &Caller::get_put,
    &Caller::insert_erase, &Caller::modify,   &Caller::add,       &Caller::expire,
    &Caller::scan,         &Caller::transact, &Caller::multi_get, &Caller::multi_put,
    &Caller::pipeline};

/// Repeats the call until `end`, and times one call in sixteen.
void repeat_until(Time end, Caller& caller, Call call, Measurement& measurement) {
  constexpr unsigned kSampleEvery = 16;
  for (Time now = Clock::now(); now < end;) {
    std::size_t keys = (caller.*call)();
    measurement.record(Clock::now() - now);
    for (unsigned i = 1; i < kSampleEvery; ++i) keys += (caller.*call)();
    measurement.operations += keys;
    now = Clock::now();
  }
}

/// Runs `work`, and then `erase` even after a failure or a signal, since the node may be shared.
void then_erase(FunctionRef<void()> work, FunctionRef<void()> erase) {
  std::exception_ptr failure;
  const auto attempt = [&failure](FunctionRef<void()> step) {
    try {
      step();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  };
  attempt(work);
  const Shield shield;
  attempt(erase);
  if (failure) std::rethrow_exception(failure);
}

Measurement measure_call(const kv::Store& store, const CallsArguments& arguments,
                         std::string_view value, Call call, std::uint64_t fibers) {
  std::vector<Measurement> of_core(core_count());
  on_each_core([&] {
    Measurement& own = of_core[this_core()];
    KeyDraws draws{arguments.keys, arguments.is_zipfian, this_core()};
    std::deque<Caller> callers;
    for (std::uint64_t i = 0; i < fibers; ++i)
      callers.emplace_back(store, arguments, value, draws, this_core() * fibers + i);
    const auto measure = [&] {
      for (const Duration window : {arguments.window / 10, arguments.window}) {
        own = {};
        const Time start = Clock::now();
        FiberGroup group{OnFailure::kCancelOthers};
        for (Caller& caller : callers) {
          const auto work = [&] { repeat_until(start + window, caller, call, own); };
          group.spawn([&arguments, work] {
            arguments.has_deadline ? void(with_timeout(24h, work)) : work();
          });
        }
        group.join();
        own.seconds = seconds_in(Clock::now() - start);
      }
    };
    then_erase(measure, [&] {
      parallel_for(sched::Scheduler::here(), callers.size(),
                   [&](std::size_t i) { callers[i].erase_own_keys(); });
    });
  });
  for (const Measurement& each : std::span{of_core}.subspan(1)) of_core.front() += each;
  return of_core.front();
}

bool is_chosen(std::size_t call, const CallsArguments& arguments) {
  if (!arguments.calls.empty()) return std::ranges::count(arguments.calls, kCallNames[call]) != 0;
  // A cluster that has once had a transaction recovers differently from some crashes.
  if (kCalls[call] == &Caller::transact)
    return kv::parse_store_url(arguments.fabric).scheme != etcd::kScheme;
  return kCalls[call] != &Caller::scan || arguments.index == "tree";
}

void measure_calls(Sheet& sheet, const CallsArguments& arguments, std::uint64_t value_size) {
  const std::uint64_t own_keys = 1024 * std::ranges::max(arguments.fibers) * core_count();
  const kv::Store store = kv::Store::open(
      arguments.fabric,
      {.memory = kv::Store::memory_for(arguments.keys + own_keys, HexKey::kSize, value_size + 8,
                                       core_count()),
       .name = fmt::format("bench-{}{}", arguments.index, arguments.evicts ? "-evict" : ""),
       .index = arguments.index,
       .evict = arguments.evicts,
       .fabric = arguments.options});
  const std::string value(value_size, 'v');
  const kv::Ttl ttl = arguments.expires ? kv::Ttl{1h} : kv::Ttl{};
  sched::Scheduler& scheduler = sched::Scheduler::here();
  std::size_t loaded = 0;
  const auto load_and_measure = [&] {
    parallel_for(scheduler, scheduler.current().inherited, arguments.keys,
                 [&](std::size_t /*index*/) { store.put(HexKey{loaded++}.view(), value, ttl); });
    for (std::size_t call = 0; call < kCalls.size(); ++call) {
      if (!is_chosen(call, arguments)) continue;
      for (const std::uint64_t fibers : arguments.fibers) {
        sheet.add({{"call", kCallNames[call]}, {"value_bytes", value_size}, {"fibers", fibers}},
                  measure_call(store, arguments, value, kCalls[call], fibers));
      }
    }
  };
  then_erase(load_and_measure, [&] {
    if (arguments.fabric == "shm://") return;
    parallel_for(scheduler, loaded, [&](std::size_t key) { store.erase(HexKey{key}.view()); });
  });
}

}  // namespace

void add_calls_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<CallsArguments>();
  CLI::App& command = *suites.add_subcommand("calls", "Each call of the store, in keys a second");
  arguments->add_flags(command);
  add_list(
      command, "--only", fmt::format("Any of {} (all that the index has)", with_commas(kCallNames)),
      arguments->calls, [](std::string_view text) { return choose("--only", text, kCallNames); });
  add_list(command, "--value-size", "Of the values (32)", arguments->value_sizes,
           [](std::string_view text) {
             return apps::parse_byte_count("--value-size", text, {0, kv::kMaxValueSize});
           });
  add_number_list(command, "--fibers", "On each core (1,64)", arguments->fibers, {1, 65'536});
  apps::add_number_flag(
      command, "--keys", "Of 16 bytes (1000000)", {2, 10'000'000'000},
      [arguments = arguments.get()](std::uint64_t given) { arguments->keys = given; });
  apps::add_number_flag(
      command, "--batch", "Keys of a batch, pipeline or scan (64)", {1, 1'000'000},
      [arguments = arguments.get()](std::uint64_t given) { arguments->batch = given; });
  command.add_option("--index", arguments->index, "hash or tree")
      ->transform(CLI::IsMember({"hash", "tree"}, CLI::ignore_case).description(""))
      ->type_name("INDEX")
      ->capture_default_str();
  command.add_flag("--zipfian", arguments->is_zipfian,
                   "Draw keys with a skew of 0.99, not uniformly");
  command.add_flag("--ttl", arguments->expires, "Give every key a time to live");
  command.add_flag("--evict", arguments->evicts, "Use a store that keeps track of use, to evict");
  command.add_flag("--deadline", arguments->has_deadline, "Make the calls inside with_timeout");
  command.callback([arguments] {
    if (arguments->index != "tree" && std::ranges::count(arguments->calls, "scan") != 0)
      fail(Errc::kInvalidArgument, "--only scan needs --index tree");
    Sheet sheet{"calls"};
    sheet.facts().update({{"index", arguments->index}, {"keys", arguments->keys}});
    arguments->run(sheet, [&] {
      for (const std::uint64_t size : arguments->value_sizes)
        measure_calls(sheet, *arguments, size);
    });
  });
}

}  // namespace pippin::bench
