#include "testing/sim/worker.h"

#include <numeric>

#include "kv/index/directory.h"

namespace pippin::sim {
namespace {

using KeyCollisions = Scenario::KeyCollisions;

/// The key's collision class: keys with the same result collide in the way that `collisions` asks
/// for.
std::uint64_t family_of(const kv::Key& key, KeyCollisions collisions) {
  if (collisions == KeyCollisions::kNone) return 0;
  if (collisions == KeyCollisions::kQueue)
    return scale_to(key.hash, Scenario::kRegionSize / 256 / 8);
  return (key.hash >> 8) % 8 << 8 | kv::fingerprint_of(key);
}

/// Keys that stress the tree index. Some are prefixes of others or share a long prefix, and so many
/// different bytes follow one prefix that a tree node goes through every node size.
std::string tree_key(std::size_t number, bool is_hot) {
  const std::string stem(40, 'a');
  const std::array<std::string, 6> hot{"a", std::string{"a\0", 2}, "", stem + 'b', stem, "a\xff"};
  if (is_hot) return hot.at(number);
  const std::string last{static_cast<char>(number * 37), 'x'};
  return number % 4 == 0 ? stem + std::to_string(number)
                         : 'a' + last + std::string(number / 256, 'y');
}

}  // namespace

KeySet KeySet::of(const Scenario& scenario, kv::Backend& client, kv::Backend& neighbour) {
  const kv::IndexKind& index = kv::IndexKind::named(client.describe().index);
  const KeyCollisions collisions = index.integer_keys ? KeyCollisions::kNone : scenario.collisions;
  const auto family = [&](const std::string& key) {
    return family_of(client.key_of(key), collisions);
  };
  // Choose a key that maps to the same queue in both stores, so that equal keys of different stores
  // meet in one queue.
  const auto may_be_first = [&](const std::string& key) {
    return collisions != KeyCollisions::kQueue ||
           family(key) == family_of(neighbour.key_of(key), collisions);
  };
  KeySet keys{.all = {}, .hot = scenario.keys};
  for (std::size_t number = 0; keys.all.size() < keys.hot + scenario.other_keys; ++number) {
    const bool is_hot = keys.all.size() < keys.hot;
    if (index.is_ordered && (collisions != KeyCollisions::kQueue || !is_hot)) {
      keys.all.push_back(tree_key(keys.all.size(), is_hot));
    } else if (std::string key = std::to_string(number);
               !is_hot ||
               (keys.all.empty() ? may_be_first(key) : family(key) == family(keys.all.front()))) {
      keys.all.push_back(std::move(key));
    }
  }
  return keys;
}

Caller::Reply Worker::step() {
  if (one_in(8))
    sleep_for(Duration{random_.below(static_cast<std::uint64_t>(scenario_.longest_rest.count()))});
  if (scenario_.other_keys != 0 && one_in(6)) return churn();
  if (scenario_.scans && one_in(10)) return scan();
  if (scenario_.compacts && one_in(30)) return compact();
  if (scenario_.transacts && (one_in(2) || scenario_.only_transacts)) return transact();
  if (scenario_.batches && one_in(4)) return one_in(3) ? get_batch() : run_pipeline();
  const kv::Operation operation = draw_operation();
  const std::string& key = any_of_first(keys_.hot);
  Caller::Extras extras = draw_extras();
  if (operation == kv::Operation::kErase || operation == kv::Operation::kModify) extras.ttl.reset();
  return caller_.call(who_, operation, key, extras);
}

Caller::Extras Worker::draw_extras() {
  Caller::Extras extras{random_.below(scenario_.longest_padding)};
  if (scenario_.expires && one_in(2)) extras.ttl.emplace(random_.below(4));
  return extras;
}

kv::Operation Worker::draw_operation() {
  const auto& weights = scenario_.weights;
  std::uint64_t draw = random_.below(std::reduce(weights.begin(), weights.end()));
  std::size_t operation = 0;
  for (; draw >= weights[operation]; ++operation) draw -= weights[operation];
  return static_cast<kv::Operation>(operation);
}

Caller::Reply Worker::churn() {
  const kv::Operation operation = one_in(3) ? kv::Operation::kErase : kv::Operation::kInsert;
  const std::size_t first = random_.below(scenario_.other_keys);
  Caller::Reply reply = Caller::Reply::kAnswered;
  for (std::size_t i = 0; i < 16 && reply == Caller::Reply::kAnswered; ++i) {
    const std::string& key = keys_.all[keys_.hot + (first + i) % scenario_.other_keys];
    reply = caller_.call(who_, operation, key, {random_.below(scenario_.longest_padding / 4)});
  }
  return reply;
}

Caller::Reply Worker::scan() {
  kv::Range range;
  if (one_in(2)) range.from = any_of_first(keys_.all.size());
  if (one_in(4)) range.to = any_of_first(keys_.all.size());
  if (one_in(4)) range.prefix = any_of_first(keys_.hot);
  if (one_in(2)) range.limit = 1 + random_.below(20);
  return caller_.scan(who_, keys_.all, range);
}

Caller::Reply Worker::transact() {
  std::vector<Caller::Use> uses;
  const bool only_reads = one_in(scenario_.only_transacts ? 2 : 4);
  const std::size_t first = random_.below(keys_.hot);
  for (std::size_t i = 0; i < keys_.hot; ++i) {
    if (i != 0 && one_in(3)) continue;
    const bool writes = !only_reads && !one_in(3);
    uses.push_back({keys_.all[(first + i) % keys_.hot], one_in(2), !writes || !one_in(4), writes,
                    one_in(scenario_.only_transacts ? 32 : 4), draw_extras()});
  }
  return caller_.transact(who_, uses, one_in(16));
}

const std::string& Worker::key_for_batch() {
  // The check of a pipeline's order joins its keys' histories, so only a few keys may take part.
  return any_of_first(std::min<std::size_t>(keys_.all.size(), 3));
}

Caller::Reply Worker::run_pipeline() {
  std::vector<Caller::Use> uses(2 + random_.below(2));
  for (Caller::Use& use : uses)
    use = {.key = key_for_batch(),
           .writes = one_in(2),
           .extras = {random_.below(scenario_.longest_padding)}};
  return caller_.run_pipeline(who_, uses);
}

Caller::Reply Worker::get_batch() {
  std::vector<std::string_view> keys(2 + random_.below(4));
  for (std::string_view& key : keys) key = key_for_batch();
  return caller_.get_batch(who_, keys);
}

Caller::Reply Worker::compact() {
  try {
    who_.client.compact();
  } catch (const Error& error) {
    if (error.code() == Errc::kTimedOut) return Caller::Reply::kRefused;
    if (error.code() == Errc::kConnectionLost || error.code() == Errc::kUnavailable)
      return Caller::Reply::kDisconnected;
    throw;
  }
  return Caller::Reply::kAnswered;
}

}  // namespace pippin::sim
