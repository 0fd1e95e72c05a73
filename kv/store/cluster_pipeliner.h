#pragma once

#include <string>
#include <vector>

#include "kv/node/pipeliner.h"

namespace pippin::kv {

/// What a `Pipeliner` does on one node, for keys that lie on several. A run has either gets or
/// puts, each on a fiber of its own.
class ClusterPipeliner {
 public:
  explicit ClusterPipeliner(Backend& backend) : backend_{backend} {}

  /// As `Pipeliner::run`, for steps that are all gets or all puts.
  std::size_t run(std::span<const Pipeliner::Step> steps);

  /// What a get has found. Throws if a put has failed.
  ValueView result_of(std::size_t step) const;

 private:
  struct Found {
    ValueView view;
    std::string value;
    bool is_usable = false;
    bool is_unchanged = false;
  };

  std::size_t get_in_order(std::span<const Pipeliner::Step> gets);

  Backend& backend_;
  std::vector<Write> puts_;
  std::vector<Found> found_;
};

}  // namespace pippin::kv
