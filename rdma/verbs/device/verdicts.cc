#include "rdma/verbs/device/verdicts.h"

#include <pippin/error.h>

#include "rdma/verbs/device/devices.h"
#include "rdma/verbs/device/domain.h"

namespace pippin::rdma::verbs {
namespace {

/// Each purpose needs all that the one before it needs.
void examine(ibv_device& listed, Verdict& verdict) {
  const Owned<ibv_context> device = own(library().ibv_open_device(&listed), "open it");
  const Domain domain{*device, 1, Domain::Protection::kOwn};
  const Owned<ibv_cq> completions =
      own(library().ibv_create_cq(device.get(), 2, nullptr, nullptr, 0),
          "create an RDMA completion queue");
  domain.make_queue_pair(*completions, {.type = IBV_QPT_RC});

  const Terms terms = domain.terms_as_client();
  if (terms.reads == 0) {
    verdict.against_files = "it has no READs";
  } else if (terms.atomics == 0) {
    verdict.against_store = "it has no atomic operations";
  } else {
    try {
      domain.make_queue_pair(*completions, {.type = IBV_QPT_UD});
    } catch (const Error& error) {
      verdict.against_store = error.what();
    }
  }
}

}  // namespace

std::vector<Verdict> examine_devices() {
  std::vector<Verdict> verdicts;
  for_each_device([&](ibv_device& listed) {
    Verdict verdict{library().ibv_get_device_name(&listed), std::string{why_skipped(listed)}};
    try {
      if (verdict.against_rpc.empty()) examine(listed, verdict);
    } catch (const Error& error) {
      verdict.against_rpc = error.what();
    }
    if (verdict.against_files.empty()) verdict.against_files = verdict.against_rpc;
    if (verdict.against_store.empty()) verdict.against_store = verdict.against_files;
    verdicts.push_back(std::move(verdict));
  });
  return verdicts;
}

}  // namespace pippin::rdma::verbs
