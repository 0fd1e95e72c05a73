#include "runtime/staging/pipeline.h"

#include <pippin/runtime/blocking.h>

#include "runtime/simulation.h"

namespace pippin::runtime {

void StageFigures::report(Metrics& metrics) const {
  for (const auto& [name, stage] : stages_) {
    const Metrics::Labels labels{{"stage", std::string{name}}};
    metrics.counter({"pippin_pipeline_items_total", "Items that a stage has done."}, stage.items,
                    labels);
    metrics.counter({"pippin_pipeline_busy_seconds_total", "The time of all its workers."},
                    std::chrono::duration<double>{stage.busy}.count(), labels);
    metrics.gauge({"pippin_pipeline_workers", "Its workers that are busy."}, stage.workers, labels);
    metrics.gauge({"pippin_pipeline_waiting_items", "Items that wait for it."}, stage.waiting,
                  labels);
  }
}

void offload(FunctionRef<void()> work) {
  Simulation::of_thread() != nullptr ? work() : run_blocking(work);
}

}  // namespace pippin::runtime
