#include "server/core_state.h"

#include "runtime/metrics.h"

namespace pippin::serve {

Counters& Counters::operator+=(const Counters& other) {
  for (const auto figure :
       {&Counters::commands, &Counters::hits, &Counters::misses, &Counters::accepted,
        &Counters::turned_away, &Counters::malformed, &Counters::not_reading}) {
    this->*figure += other.*figure;
  }
  return *this;
}

Time CoreState::open(CommandCounters& account, std::string_view name) {
  account.name = name;
  if (!account.latencies) account.latencies = std::make_unique<Histogram>();
  return Clock::now();
}

Counters CoreState::all_counters() const {
  Counters all = counters;
  for (const auto& of_protocol : command_counters_) {
    for (const CommandCounters& account : of_protocol) all.commands += account.calls;
  }
  return all;
}

void CoreState::report(runtime::Metrics& metrics) const {
  constexpr std::array kProtocols{"resp", "memcached", "rpc"};
  for (std::size_t protocol = 0; protocol < kProtocols.size(); ++protocol) {
    for (const CommandCounters& account : command_counters_[protocol]) {
      if (!account.latencies) continue;
      const runtime::Metrics::Labels labels{{"protocol", kProtocols[protocol]},
                                            {"command", std::string{account.name}}};
      metrics.counter({"pippin_serve_commands_total", "Commands begun."}, account.calls, labels);
      metrics.counter({"pippin_serve_errors_total", "Commands that were answered with an error."},
                      account.errors, labels);
      metrics.latencies({"pippin_serve_command_seconds", "The time of one command in 64."},
                        *account.latencies, labels);
    }
  }
  const runtime::Metrics::Name look_ups{"pippin_serve_lookups_total", "Keys that clients read."};
  metrics.counter(look_ups, counters.hits, {{"result", "hit"}});
  metrics.counter(look_ups, counters.misses, {{"result", "miss"}});
  metrics.gauge({"pippin_serve_connections", "Open connections of Redis and memcached clients."},
                connections.size());
  metrics.counter({"pippin_serve_accepted_total", "Connections accepted."}, counters.accepted);
  const runtime::Metrics::Name dropped{"pippin_serve_dropped_total", "Connections sent away."};
  metrics.counter(dropped, counters.turned_away, {{"reason", "too_many"}});
  metrics.counter(dropped, counters.malformed, {{"reason", "malformed"}});
  metrics.counter(dropped, counters.not_reading, {{"reason", "not_reading"}});
}

}  // namespace pippin::serve
