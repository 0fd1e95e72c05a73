#include "apps/ycsb/workload/workload.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include <fmt/format.h>

#include <pippin/kv/store.h>

#include "apps/ycsb/workload/key_names.h"
#include "apps/ycsb/workload/settings.h"
#include "base/files/messages.h"
#include "base/files/text_file.h"

namespace pippin::ycsb {
namespace {

constexpr std::uint64_t kMaxRecords = 100'000'000'000;
constexpr std::uint64_t kMaxOperations = 1'000'000'000'000'000;
constexpr std::uint64_t kMaxClients = 250'000;
constexpr std::uint64_t kMaxTarget = 1'000'000'000;
constexpr std::uint64_t kMaxSeconds = 100'000'000;
constexpr std::uint64_t kMaxFields = 65'536;
constexpr std::size_t kMaxFieldName = 100;
constexpr double kMaxWeight = 1e9;
constexpr double kMaxZipfianConstant = 10;

// Each list is in the order of the corresponding enum.
const std::initializer_list<std::string_view> kPopularities{
    "uniform", "zipfian", "exactzipfian", "latest", "hotspot", "sequential", "exponential"};
const std::initializer_list<std::string_view> kLengths{"constant", "uniform", "zipfian",
                                                       "histogram"};
constexpr std::array<std::string_view, kOperationKinds> kProportions{
    "readproportion", "updateproportion", "insertproportion", "readmodifywriteproportion",
    "scanproportion"};

std::array<double, kOperationKinds> read_mix(const Settings& settings, Stages stages) {
  std::array<double, kOperationKinds> mix{0.95, 0.05, 0, 0, 0};
  for (std::size_t i = 0; i < mix.size(); ++i) {
    mix[i] = settings.real(kProportions[i], mix[i], {0, kMaxWeight});
  }
  if (stages == Stages::kLoad) return {0, 0, 1, 0, 0};

  const double sum = std::accumulate(mix.begin(), mix.end(), 0.0);
  if (sum == 0) {
    settings.reject(kProportions[0],
                    "the proportions sum to zero; raise one of " + with_commas(kProportions));
  }
  for (double& share : mix) share /= sum;
  return mix;
}

ScanLengths read_scan_lengths(const Settings& settings) {
  constexpr std::uint64_t kLongestScan = 1'000'000;
  const ScanLengths lengths{
      .shortest = settings.count("minscanlength", 1, {1, kLongestScan}),
      .longest = settings.count("maxscanlength", 1000, {1, kLongestScan}),
      .is_zipfian = settings.choice("scanlengthdistribution", {"uniform", "zipfian"}) == 1};
  if (lengths.shortest > lengths.longest) {
    settings.reject("minscanlength", fmt::format("it is above maxscanlength, {}", lengths.longest));
  }
  return lengths;
}

Popularity read_popularity(const Settings& settings) {
  Popularity popularity{
      .kind = static_cast<Popularity::Kind>(settings.choice("requestdistribution", kPopularities)),
      .zipfian_constant = settings.real("zipfianconstant", 0.99, {0, kMaxZipfianConstant}),
      .hot_records = settings.real("hotspotdatafraction", 0.2, {0, 1}),
      .hot_draws = settings.real("hotspotopnfraction", 0.8, {0, 1})};
  const double fraction = settings.real("exponential.frac", 0.8571428571, {1e-9, 1000});
  const double percentile = settings.real("exponential.percentile", 95, {0.001, 99.999999});
  if (popularity.kind == Popularity::kExponential) {
    popularity.hot_records = fraction;
    popularity.hot_draws = percentile / 100;
  }
  return popularity;
}

std::vector<LengthBucket> read_length_histogram(const Settings& settings) {
  const std::string path = settings.text("fieldlengthhistogram", "hist.txt");
  try {
    return parse_length_histogram(read_text_file(path), path);
  } catch (const Error& error) {
    settings.reject("fieldlengthhistogram", error.what());
  }
}

Fields read_fields(const Settings& settings) {
  Fields fields{
      .count = settings.count("fieldcount", 10, {1, kMaxFields}),
      .lengths = static_cast<Fields::Lengths>(settings.choice("fieldlengthdistribution", kLengths)),
      .shortest = settings.count("minfieldlength", 1, {0, kv::kMaxValueSize}),
      .longest = settings.count("fieldlength", 100, {0, kv::kMaxValueSize}),
      .histogram = {},
      .name_prefix = settings.text("fieldnameprefix", "field"),
      .read_all = settings.flag("readallfields", true),
      .write_all = settings.flag("writeallfields", false),
      .verify = settings.flag("dataintegrity", false)};

  if (fields.lengths == Fields::kConstant) fields.shortest = fields.longest;
  if (fields.lengths == Fields::kHistogram) {
    fields.histogram = read_length_histogram(settings);
    fields.shortest = fields.histogram.front().length;
    fields.longest = fields.histogram.back().length;
  }
  if (fields.shortest > fields.longest) {
    settings.reject(settings.has("minfieldlength") ? "minfieldlength" : "fieldlength",
                    fmt::format("minfieldlength ({}) is above fieldlength ({})", fields.shortest,
                                fields.longest));
  }
  if (fields.largest_record() > kv::kMaxValueSize) {
    settings.reject(settings.has("fieldlength") ? "fieldlength" : "fieldcount",
                    fmt::format("a record of {} fields of up to {} bytes is past the store's limit "
                                "of 64 MiB for a value; lower fieldcount or fieldlength",
                                fields.count, fields.longest));
  }
  if (fields.name_prefix.size() > kMaxFieldName) {
    settings.reject("fieldnameprefix", fmt::format("the limit is {} bytes", kMaxFieldName));
  }
  if (fields.verify && fields.lengths != Fields::kConstant) {
    settings.reject("dataintegrity", "it needs fieldlengthdistribution=constant");
  }
  return fields;
}

void read_counts(const Settings& settings, Workload& workload) {
  const std::uint64_t records = settings.count("recordcount", 0, {0, kMaxRecords});
  const bool draws = workload.share_of(Operation::kInsert) < 1;
  const std::uint64_t fewest = draws || workload.stages == Stages::kLoad ? 1 : 0;
  if (records < fewest) {
    settings.reject("recordcount", "there must be records; try -p recordcount=1000000");
  }
  workload.record_count = records;
  workload.insert_start = settings.count("insertstart", 0, {0, records - fewest});
  const std::uint64_t rest = records - workload.insert_start;
  workload.insert_count = settings.count("insertcount", rest, {fewest, rest});

  workload.operation_count = settings.count("operationcount", 0, {0, kMaxOperations});
  workload.time_limit =
      std::chrono::seconds{settings.count("maxexecutiontime", 0, {0, kMaxSeconds})};
  const bool endless = workload.operation_count == 0 && workload.time_limit.count() == 0;
  if (endless && workload.stages != Stages::kLoad) {
    settings.reject("operationcount", "the run would never end; set it or maxexecutiontime");
  }
}

}  // namespace

Workload read_workload(const Properties& properties, Stages stages) {
  const Settings settings{properties};
  const std::string kind = to_lower(settings.text("workload", "core"));
  if (kind != "core" && !kind.ends_with("coreworkload")) {
    settings.reject("workload", "only site.ycsb.workloads.CoreWorkload is supported");
  }

  Workload workload;
  workload.stages = stages;
  workload.mix = read_mix(settings, stages);
  workload.popularity = read_popularity(settings);
  workload.scan_lengths = read_scan_lengths(settings);
  workload.needs_order = settings.real("scanproportion", 0, {0, kMaxWeight}) > 0;
  workload.fields = read_fields(settings);
  workload.hashed_keys = settings.choice("insertorder", {"hashed", "ordered"}) == 0;
  workload.zero_padding =
      settings.count("zeropadding", 1, {0, kv::kMaxKeySize - kKeyPrefix.size()});
  workload.clients = static_cast<unsigned>(settings.count("threadcount", 1, {1, kMaxClients}));
  workload.target = settings.count("target", 0, {0, kMaxTarget});
  workload.status_interval =
      std::chrono::seconds{settings.count("status.interval", 10, {1, kMaxSeconds})};
  workload.seed = settings.count("seed", 0, {0, std::numeric_limits<std::uint64_t>::max()});
  read_counts(settings, workload);
  return workload;
}

std::string describe_shared_settings(const Workload& workload) {
  constexpr std::array kStages{"load and run", "load", "run"};
  std::string lines;
  const auto add = [&lines](std::string_view name, const auto& value) {
    lines += fmt::format("{}={}\n", name, value);
  };
  add("phase", kStages.at(static_cast<std::size_t>(workload.stages)));
  add("recordcount", workload.record_count);
  add("insertstart", workload.insert_start);
  add("insertcount", workload.insert_count);
  add("insertorder", workload.hashed_keys ? "hashed" : "ordered");
  add("zeropadding", workload.zero_padding);
  add("operationcount", workload.operation_count);
  add("maxexecutiontime", workload.time_limit.count());
  for (std::size_t i = 0; i < kOperationKinds; ++i) add(kProportions[i], workload.mix[i]);
  add("minscanlength", workload.scan_lengths.shortest);
  add("maxscanlength", workload.scan_lengths.longest);
  add("scanlengthdistribution", workload.scan_lengths.is_zipfian ? "zipfian" : "uniform");

  const Popularity& popularity = workload.popularity;
  const bool exponential = popularity.kind == Popularity::kExponential;
  add("requestdistribution", std::data(kPopularities)[popularity.kind]);
  add("zipfianconstant", popularity.zipfian_constant);
  add(exponential ? "exponential.frac" : "hotspotdatafraction", popularity.hot_records);
  add(exponential ? "exponential.percentile/100" : "hotspotopnfraction", popularity.hot_draws);

  const Fields& fields = workload.fields;
  add("fieldcount", fields.count);
  add("fieldlengthdistribution", std::data(kLengths)[fields.lengths]);
  add("fieldlength", fields.longest);
  add("minfieldlength", fields.shortest);
  add("fieldnameprefix", escape(fields.name_prefix));
  add("readallfields", fields.read_all);
  add("writeallfields", fields.write_all);
  add("dataintegrity", fields.verify);
  return lines;
}

}  // namespace pippin::ycsb
