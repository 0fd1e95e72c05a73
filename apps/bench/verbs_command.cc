#include <pippin/runtime/sharded.h>
#include <pippin/size.h>

#include "apps/bench/suite.h"
#include "base/fail.h"
#include "base/files/messages.h"
#include "rdma/batch.h"
#include "rdma/open/fabrics.h"
#include "rdma/shm/embedded.h"

namespace pippin::bench {
namespace {

constexpr std::array<std::string_view, 4> kVerbNames{"read", "write", "cas", "faa"};
constexpr std::array<std::string_view, 2> kSharings{"shared", "per-fiber"};

/// Verbs go to random addresses in an area of this size, so that no single address is the
/// bottleneck.
constexpr std::uint64_t kTargetSize = 16 * kMiB;
constexpr std::uint64_t kMostQueuePairs = 1024;

struct VerbsPoint {
  std::string verb = "read";
  std::uint64_t size = 64;
  std::uint64_t depth = 64;
  std::uint64_t batch = 32;
  std::string queue_pairs = "shared";

  bool is_atomic() const { return verb == "cas" || verb == "faa"; }
  bool is_shared() const { return queue_pairs == "shared"; }
  bool operator==(const VerbsPoint&) const = default;
};

struct VerbsArguments : FabricArguments {
  std::vector<std::string> verbs;
  std::vector<std::uint64_t> sizes;
  std::vector<std::uint64_t> depths;
  std::vector<std::uint64_t> batches;
  std::vector<std::string> queue_pairs;
};

/// The cross product of `points` and `values`, with each value stored in `member`. Returns `points`
/// unchanged if `values` is empty.
template <class T>
std::vector<VerbsPoint> vary(const std::vector<VerbsPoint>& points, T VerbsPoint::*member,
                             const std::vector<T>& values) {
  if (values.empty()) return points;
  std::vector<VerbsPoint> varied;
  for (const VerbsPoint& point : points) {
    for (const T& value : values) varied.emplace_back(point).*member = value;
  }
  return varied;
}

/// Every combination of the settings that the user lists. If the user lists none, sweeps one
/// setting at a time.
std::vector<VerbsPoint> plan_verbs(const VerbsArguments& arguments, rdma::Pacing usual) {
  const std::vector<VerbsPoint> base{
      {.batch = arguments.options.doorbell_batch.value_or(usual.doorbell_batch)}};
  std::vector<VerbsPoint> chosen = vary(base, &VerbsPoint::verb, arguments.verbs);
  chosen = vary(chosen, &VerbsPoint::size, arguments.sizes);
  chosen = vary(chosen, &VerbsPoint::queue_pairs, arguments.queue_pairs);
  chosen = vary(chosen, &VerbsPoint::depth, arguments.depths);
  chosen = vary(chosen, &VerbsPoint::batch, arguments.batches);

  std::vector<std::vector<VerbsPoint>> sweeps{chosen};
  if (arguments.verbs.empty() && arguments.sizes.empty() && arguments.queue_pairs.empty() &&
      arguments.depths.empty() && arguments.batches.empty()) {
    sweeps = {vary(base, &VerbsPoint::verb, {kVerbNames.begin(), kVerbNames.end()}),
              vary(base, &VerbsPoint::size, {8, 256, kKiB, 4 * kKiB, 64 * kKiB}),
              vary(base, &VerbsPoint::depth, {1, 4, 16, 128}),
              vary(base, &VerbsPoint::batch, {1, 4, 16}),
              vary(vary(base, &VerbsPoint::queue_pairs, {std::string{"per-fiber"}}),
                   &VerbsPoint::depth, {4, 16, 64})};
  }
  std::vector<VerbsPoint> points;
  for (const std::vector<VerbsPoint>& sweep : sweeps) {
    for (VerbsPoint point : sweep) {
      if (point.is_atomic()) point.size = sizeof(std::uint64_t);
      if (!point.is_shared() && point.depth * arguments.cores > kMostQueuePairs) {
        fail(Errc::kInvalidArgument, "per-fiber allows {} queue pairs; lower --depth or --cores",
             kMostQueuePairs);
      }
      if (std::ranges::find(points, point) == points.end()) points.push_back(point);
    }
  }
  return points;
}

/// A set of connections, which the destructor closes.
class QueuePairs {
 public:
  QueuePairs() = default;
  QueuePairs(const QueuePairs&) = delete;
  QueuePairs& operator=(const QueuePairs&) = delete;
  ~QueuePairs() {
    const Shield shield;
    for (rdma::Connection* const connection : all) runtime::Core::here().stop(*connection);
  }

  std::vector<rdma::Connection*> all;
};

void send_verbs(Stopwatch& stopwatch, rdma::Connection& connection, const VerbsPoint& point,
                rdma::RemoteAddress target) {
  rdma::Buffer buffer{connection.buffers()};
  const MutableBytes bytes = buffer.prepare(point.size);
  std::ranges::fill(bytes, std::byte{});
  const std::uint64_t stride = round_up(point.size, kCacheLine);
  const auto kind = std::ranges::find(kVerbNames, point.verb) - kVerbNames.begin();
  Random& random = connection.core().random();
  std::uint64_t found = 0;
  stopwatch.repeat([&] {
    connection.scheduler().check_may_park();
    const rdma::RemoteAddress place = target + random.below(kTargetSize / stride) * stride;
    rdma::Batch batch{connection};
    switch (kind) {
      case 0: batch.read(place, bytes); break;
      case 1: batch.write(place, bytes); break;
      case 2: batch.compare_and_swap(place, 0, 0, found); break;
      default: batch.fetch_and_add(place, 1, found);
    }
    batch.wait();
  });
}

struct VerbsResult {
  Measurement measurement;
  Histogram doorbells;
};

void open_queue_pairs(QueuePairs& pairs, const std::shared_ptr<rdma::Fabric>& fabric,
                      const VerbsPoint& point, rdma::Options options) {
  runtime::Core& core = runtime::Core::here();
  options.doorbell_batch = static_cast<unsigned>(point.batch);
  while (pairs.all.size() < (point.is_shared() ? 1 : point.depth)) {
    pairs.all.push_back(&core.start<rdma::Connection>(core, fabric, options));
  }
}

VerbsResult measure_core(const QueuePairs& pairs, const VerbsPoint& point, Duration window) {
  const rdma::NodeReply target = pairs.all.front()->ask({.kind = rdma::NodeRequest::Kind::kOpenArea,
                                                         .size = kTargetSize,
                                                         .name = rdma::Name{"bench/verbs"}});
  if (target.found == 0) {
    fail(Errc::kFull, "the memory node needs {} free; raise --memory", format_size(kTargetSize));
  }
  Stopwatch stopwatch{window};
  FiberGroup clients{OnFailure::kCancelOthers};
  for (std::uint64_t i = 0; i < point.depth; ++i) {
    rdma::Connection& connection = *pairs.all[i % pairs.all.size()];
    clients.spawn([&] { send_verbs(stopwatch, connection, point, target.extent.start); });
  }
  clients.join();
  VerbsResult result{stopwatch.result(), {}};
  for (const rdma::Connection* const each : pairs.all) {
    result.doorbells += each->counters().doorbell_sizes;
  }
  return result;
}

void measure_verbs(Sheet& sheet, const VerbsArguments& arguments) {
  constexpr std::uint64_t kNodeSize = 2 * kTargetSize;
  const Url url = rdma::parse_fabric_url(arguments.fabric);
  const std::shared_ptr<rdma::Fabric> embedded =
      url.to_string() == "shm://" ? rdma::shm::make_embedded_node(kNodeSize, kMostQueuePairs)
                                  : nullptr;
  const rdma::Pacing usual = rdma::open_fabric(url, arguments.options, kNodeSize)->usual_pacing();
  for (const VerbsPoint& point : plan_verbs(arguments, usual)) {
    rdma::Options options = arguments.options;
    const auto depth = static_cast<unsigned>(point.depth);
    options.queue_depth =
        point.is_shared() ? std::max(options.queue_depth.value_or(usual.queue_depth), depth) : 1;
    const auto fabric = embedded ? embedded : rdma::open_fabric(url, options, kNodeSize);

    // All cores connect before any starts.
    const Sharded<QueuePairs> pairs;
    pairs.on_each([&](QueuePairs& own) { open_queue_pairs(own, fabric, point, options); });
    const auto sum = std::make_unique<VerbsResult>();
    for (const auto& each : pairs.on_each([&](const QueuePairs& own) {
           return std::make_unique<VerbsResult>(measure_core(own, point, arguments.window));
         })) {
      sum->measurement += each->measurement;
      sum->doorbells += each->doorbells;
    }
    sheet.add({{"verb", point.verb},
               {"size", point.size},
               {"depth", point.depth},
               {"batch", point.batch},
               {"queue_pairs", point.queue_pairs}},
              sum->measurement,
              {{"gigabits", sum->measurement.rate() * static_cast<double>(point.size) * 8 / 1e9},
               {"verbs_per_doorbell", static_cast<double>(sum->doorbells.sum()) /
                                          static_cast<double>(sum->doorbells.count())}});
  }
}

std::uint64_t parse_transfer_size(std::string_view text) {
  const std::uint64_t size = parse_size(text);
  if (size != 0 && size <= kMiB) return size;
  fail(Errc::kInvalidArgument, "--size: {} is not from 1 byte to 1 MiB", quote(text));
}

}  // namespace

void add_verbs_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<VerbsArguments>();
  CLI::App& command = *suites.add_subcommand("verbs", "Bare verbs, as perftest measures them");
  arguments->add_flags(command);
  add_list(command, "--verb", "Some of " + with_commas(kVerbNames) + " (read)", arguments->verbs,
           [](std::string_view text) { return choose("--verb", text, kVerbNames); });
  add_list(command, "--size", "Bytes to read or write (64)", arguments->sizes, parse_transfer_size);
  add_number_list(command, "--depth", "Fibers on a core, each with one verb in flight (64)",
                  arguments->depths, {1, 4096});
  add_number_list(command, "--batch", "Verbs that make a core ring its doorbell (32)",
                  arguments->batches, {1, 16'384});
  add_list(command, "--queue-pairs", "shared, per-fiber, or both (shared)", arguments->queue_pairs,
           [](std::string_view text) { return choose("--queue-pairs", text, kSharings); });
  command.callback([arguments] {
    Sheet sheet{"verbs"};
    arguments->run(sheet, [&] { measure_verbs(sheet, *arguments); });
  });
}

}  // namespace pippin::bench
