#include "rpc/core_context.h"

#include "rpc/session.h"
#include "runtime/metrics.h"

namespace pippin::rpc {
namespace {

const char* name_of_side(Side side) { return side == Side::kClient ? "client" : "server"; }

void report_method(runtime::Metrics& metrics, const Meter& meter,
                   const runtime::Metrics::Labels& labels) {
  constexpr std::array kOutcomes{"ok", "failed", "timed_out", "cancelled"};
  for (std::size_t outcome = 0; outcome < kOutcomes.size(); ++outcome) {
    runtime::Metrics::Labels all = labels;
    all.emplace_back("outcome", kOutcomes[outcome]);
    metrics.counter({"pippin_rpc_calls_total", "Calls that have ended."}, meter.calls[outcome],
                    all);
  }
  metrics.gauge({"pippin_rpc_calls_in_flight", "Calls that have begun and not ended."},
                meter.in_flight, labels);
  metrics.latencies({"pippin_rpc_call_seconds", "How long calls took."}, meter.latencies, labels);
  metrics.counter({"pippin_rpc_request_bytes_total", "Bytes of requests."}, meter.request_bytes,
                  labels);
  metrics.counter({"pippin_rpc_response_bytes_total", "Bytes of responses."}, meter.response_bytes,
                  labels);
}

}  // namespace

CoreContext& CoreContext::here() {
  runtime::Core& core = runtime::Core::here();
  CoreContext* const context = core.find<CoreContext>();
  return context != nullptr ? *context : core.start<CoreContext>(core);
}

bool CoreContext::poll() noexcept {
  bool worked = !due_.empty();
  due_.clear_and_dispose([](Doorbell* doorbell) { doorbell->ring(); });
  for (Polled& polled : polled_) worked |= polled.poll();
  return worked;
}

bool CoreContext::prepare_to_sleep() noexcept {
  return due_.empty() && std::all_of(polled_.begin(), polled_.end(),
                                     [](Polled& polled) { return polled.prepare_to_sleep(); });
}

void CoreContext::stop() noexcept {
  while (!sessions_.empty()) std::shared_ptr<Session> {
      *sessions_.begin()
    } -> close();
}

void CoreContext::report(runtime::Metrics& metrics) const {
  for (const auto& [key, meter] : meters_) {
    report_method(metrics, meter, {{"method", key.second}, {"side", name_of_side(key.first)}});
  }
  for (const Side side : {Side::kClient, Side::kServer}) {
    metrics.gauge({"pippin_rpc_connections", "Connections that are open."},
                  counters_.connections[static_cast<std::size_t>(side)],
                  {{"side", name_of_side(side)}});
  }
  metrics.counter({"pippin_rpc_reconnections_total", "Connections that took the place of another."},
                  counters_.reconnections);
  metrics.counter({"pippin_rpc_frames_total", "Frames sent."}, counters_.frames);
  metrics.counter({"pippin_rpc_doorbells_total", "Batches of frames handed to a transport."},
                  counters_.doorbells);
  metrics.counter({"pippin_rpc_copied_bytes_total", "Bytes of messages that encoding copied."},
                  counters_.copied_bytes);
  metrics.counter({"pippin_rpc_gathered_bytes_total", "Bytes of messages that it left in place."},
                  counters_.gathered_bytes);
  metrics.counter({"pippin_rpc_staged_bytes_total", "Bytes copied for an RDMA device to send."},
                  counters_.staged_bytes);
}

}  // namespace pippin::rpc
