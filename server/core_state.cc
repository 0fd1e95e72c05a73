#include "server/core_state.h"

#include "runtime/metrics.h"

namespace pippin::serve {

Figures& Figures::operator+=(const Figures& other) {
  for (const auto figure :
       {&Figures::commands, &Figures::hits, &Figures::misses, &Figures::accepted,
        &Figures::turned_away, &Figures::malformed, &Figures::not_reading}) {
    this->*figure += other.*figure;
  }
  return *this;
}

Time CoreState::open(Account& account, std::string_view name) {
  account.name = name;
  if (!account.latencies) account.latencies = std::make_unique<Histogram>();
  return Clock::now();
}

Figures CoreState::all_figures() const {
  Figures all = figures;
  for (const auto& of_protocol : accounts_) {
    for (const Account& account : of_protocol) all.commands += account.calls;
  }
  return all;
}

void CoreState::report(runtime::Metrics& metrics) const {
  constexpr std::array kProtocols{"resp", "memcached", "rpc"};
  for (std::size_t protocol = 0; protocol < kProtocols.size(); ++protocol) {
    for (const Account& account : accounts_[protocol]) {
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
  metrics.counter(look_ups, figures.hits, {{"result", "hit"}});
  metrics.counter(look_ups, figures.misses, {{"result", "miss"}});
  metrics.gauge({"pippin_serve_connections", "Open connections of Redis and memcached clients."},
                connections.size());
  metrics.counter({"pippin_serve_accepted_total", "Connections accepted."}, figures.accepted);
  const runtime::Metrics::Name dropped{"pippin_serve_dropped_total", "Connections sent away."};
  metrics.counter(dropped, figures.turned_away, {{"reason", "too_many"}});
  metrics.counter(dropped, figures.malformed, {{"reason", "malformed"}});
  metrics.counter(dropped, figures.not_reading, {{"reason", "not_reading"}});
}

}  // namespace pippin::serve
