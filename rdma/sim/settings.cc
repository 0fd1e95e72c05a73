#include "rdma/sim/settings.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "base/url.h"

namespace pippin::rdma::sim {
namespace {

struct Figure {
  std::string_view name;
  double NicFigures::*member;
  double least;
  double most;
};

constexpr auto kFigures = std::to_array<Figure>({
    {"round_trip_ns", &NicFigures::round_trip_ns, 1, 1e8},
    {"message_ns", &NicFigures::message_ns, 1, 1e8},
    {"gigabits", &NicFigures::gigabits, 0.1, 1e5},
    {"reads_per_us", &NicFigures::reads_per_us, 0.01, 1e5},
    {"writes_per_us", &NicFigures::writes_per_us, 0.01, 1e5},
    {"atomics_per_us", &NicFigures::atomics_per_us, 0.01, 1e5},
    {"atomics_per_address_per_us", &NicFigures::atomics_per_address_per_us, 0.01, 1e5},
    {"outstanding_reads", &NicFigures::outstanding_reads, 1, 16'384},
    {"cached_pairs", &NicFigures::cached_pairs, 1, 1e6},
    {"pair_miss_ns", &NicFigures::pair_miss_ns, 0, 1e6},
    {"cores_per_host", &NicFigures::cores_per_host, 1, 4'096},
    {"doorbell_ns", &NicFigures::doorbell_ns, 0, 1e6},
    {"post_ns", &NicFigures::post_ns, 0, 1e6},
});

/// Returns whether the value is the second of its two choices.
bool choose(std::string_view name, std::string_view value, std::string_view first,
            std::string_view second) {
  if (value == first || value == second) return value == second;
  fail(Errc::kInvalidArgument, "sim://: {} cannot be {}; write {} or {}", name, quote(value), first,
       second);
}

void set_figure(NicFigures& figures, std::string_view name, std::string_view value) {
  const auto* const figure = std::ranges::find(kFigures, name, &Figure::name);
  if (figure == kFigures.end()) {
    std::string known = "network";
    for (const Figure& each : kFigures) known += fmt::format(", {}", each.name);
    fail(Errc::kInvalidArgument, "sim:// has no setting {}; it has {}", quote(name), known);
  }
  double& number = figures.*figure->member;
  const char* const end = value.data() + value.size();
  const auto [rest, error] = std::from_chars(value.data(), end, number);
  const bool in_range = number >= figure->least && number <= figure->most;
  if (error != std::errc{} || rest != end || !in_range) {
    fail(Errc::kInvalidArgument, "sim://: {} cannot be {}; write a number from {} to {}", name,
         quote(value), figure->least, figure->most);
  }
}

}  // namespace

Settings Settings::parse(std::string_view query) {
  Settings settings;
  for (const auto& [name, value] : Url::parse_query(to_lower(query))) {
    if (name == "network") {
      const bool unruly = choose(name, value, "modelled", "unruly");
      settings.network = unruly ? Network::kUnruly : Network::kModelled;
    } else {
      set_figure(settings.nic, name, value);
    }
  }
  return settings;
}

}  // namespace pippin::rdma::sim
