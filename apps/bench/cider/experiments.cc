#include "apps/bench/cider/experiments.h"

#include "kv/sync/policy.h"

namespace pippin::bench {
namespace {

using Names = std::vector<std::string>;

constexpr double kPapersSkew = 0.99;

/// The names of all policies. Each combines writes within a core, as the paper's baselines do
/// within a compute node.
Names every_policy() {
  Names names;
  for (const kv::PolicyKind& kind : kv::Policies::all()) {
    names.push_back(fmt::format("{}{}", kind.name, kind.combines_and_absorbs ? "" : "+combine"));
    if (kind.own_option == "backoff") names.push_back(names.back() + "+backoff");
  }
  return names;
}

Names every_index() {
  Names names;
  for (const kv::IndexKind& kind : kv::Indexes::all()) names.emplace_back(kind.name);
  return names;
}

/// Each combination of these settings is one point to measure. The defaults are the paper's.
struct Grid {
  Names indexes{"hash"};
  std::vector<std::size_t> value_sizes{8};
  std::vector<double> skews{kPapersSkew};
  std::vector<unsigned> write_percents{50};
  Names policies = every_policy();
  std::vector<unsigned> clients{512};
  std::uint64_t most_keys = UINT64_MAX;
  bool adds = false;
};

std::vector<Grid> grids_of(std::string_view experiment) {
  if (experiment == "targets") {
    return {{.write_percents = {50, 100, 5}},
            {.skews = {0}, .write_percents = {50, 0}},
            {.policies = {"optimistic+combine"}, .clients = {32, 64, 128, 256}}};
  }
  if (experiment == "clients") {
    return {{.indexes = every_index(),
             .write_percents = {50, 5, 100},
             .clients = {16, 32, 64, 128, 256, 512, 2'048, 16'384}}};
  }
  if (experiment == "counter") {
    return {{.skews = {0},
             .write_percents = {100},
             .clients = {8, 64, 512},
             .most_keys = 1,
             .adds = true}};
  }
  if (experiment == "skew") return {{.skews = {0, 0.5, 0.8, 0.9, kPapersSkew, 1.2}}};
  if (experiment == "values") return {{.value_sizes = {8, 64, 256, 1'024}, .most_keys = 1'000'000}};
  return {{.indexes = every_index(),
           .policies = {"optimistic", "optimistic+combine", "mcs", "mcs+combine", "cider+always",
                        "cider", "cider+combine", "optimistic+combine+absorb", "auto"}}};
}

template <class T>
const std::vector<T>& either(const std::vector<T>& chosen, const std::vector<T>& otherwise) {
  return chosen.empty() ? otherwise : chosen;
}

/// Replaces each point with one copy per element of `values`, which `set` applies to the copy.
template <class Values, class Set>
void vary(std::vector<Point>& points, const Values& values, Set set) {
  for (Point point : std::exchange(points, {})) {
    for (const auto& value : values) {
      set(point, value);
      points.push_back(point);
    }
  }
}

}  // namespace

std::vector<Point> points_of(std::string_view experiment, const Selection& selection) {
  std::vector<Point> all;
  for (const Grid& grid : grids_of(experiment)) {
    std::vector<Point> points(1);
    points[0].data.keys = std::min(selection.keys, grid.most_keys);
    points[0].adds = grid.adds;
    vary(points, either(selection.indexes, grid.indexes),
         [](Point& p, auto& name) { p.data.index = name; });
    vary(points, grid.value_sizes, [](Point& p, auto size) { p.data.value_size = size; });
    vary(points, grid.skews, [](Point& p, auto skew) { p.skew = skew; });
    vary(points, grid.write_percents, [](Point& p, auto share) { p.write_percent = share; });
    vary(points, either(selection.policies, grid.policies),
         [](Point& p, auto& name) { p.sync = name; });
    vary(points, either(selection.clients, grid.clients),
         [](Point& p, auto count) { p.clients = count; });
    for (const Point& point : points) {
      if (std::ranges::find(all, point) == all.end()) all.push_back(point);
    }
  }
  return all;
}

}  // namespace pippin::bench
