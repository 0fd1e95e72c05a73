#include "kv/store/cluster_pipeliner.h"

#include <algorithm>

#include "sched/parallel_for.h"

namespace pippin::kv {

std::size_t ClusterPipeliner::run(std::span<const Pipeliner::Step> steps) {
  puts_.clear();
  if (steps.front().use != Pipeliner::Use::kPut) return get_in_order(steps);
  for (const auto& [key, use, value, expiry] : steps) {
    if (value.size() > Pipeliner::kLongestPut) break;
    puts_.push_back({backend_.key_of(key), Operation::kPut, value, nullptr, expiry});
  }
  return backend_.put_in_order(puts_);
}

// Reads every key twice. Those that have the same version both times all had it between the two
// passes. The first other key takes effect after them, with its second read.
std::size_t ClusterPipeliner::get_in_order(std::span<const Pipeliner::Step> gets) try {
  found_.assign(gets.size(), {});
  const auto read = [&](std::size_t i) {
    backend_.look(gets[i].key, [&found = found_[i]](const ValueView& now) {
      found.is_unchanged = found.is_usable && now.is_present && now.version == found.view.version;
      found.is_usable = now.value.size() <= RecordCopy::kLongestGuess;
      found.view = now;
      if (found.is_usable && !found.is_unchanged) found.value = now.value;
      found.view.value = found.value;
    });
  };
  parallel_for(backend_.scheduler(), gets.size(), read);
  const auto is_stable = [](const Found& found) {
    return found.is_usable && found.view.is_present;
  };
  const auto stable =
      static_cast<std::size_t>(std::ranges::find_if_not(found_, is_stable) - found_.begin());
  const std::size_t count = std::min(stable + 1, gets.size());
  parallel_for(backend_.scheduler(), count, read);
  std::size_t done = 0;
  while (done != count && found_[done].is_unchanged) ++done;
  return done != count && found_[done].is_usable ? done + 1 : done;
} catch (const Error&) {
  return 0;  // The ordinary get will meet the error, and report it.
}

ValueView ClusterPipeliner::result_of(std::size_t step) const {
  if (puts_.empty()) return found_[step].view;
  if (puts_[step].failure) std::rethrow_exception(puts_[step].failure);
  return {};
}

}  // namespace pippin::kv
