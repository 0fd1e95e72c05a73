// Any bytes are either refused as bad input, or give a workload whose requests can be generated.

#include <cstdlib>

#include <pippin/error.h>

#include "apps/ycsb/driver/request_source.h"
#include "apps/ycsb/workload/ignored.h"
#include "apps/ycsb/workload/records.h"
#include "apps/ycsb/workload/sizing.h"
#include "base/files/text_file.h"

namespace pippin::ycsb {
namespace {

void expect(bool holds) {
  if (!holds) std::abort();
}

void generate_requests(const Workload& workload) {
  const Records records{workload.fields};
  const Footprint footprint = footprint_of(workload, records);
  expect(footprint.least_keys <= footprint.keys);

  Plan plan{workload, Stage::kRun, {}, 1};
  Budget budget{{0, 8}, 8};
  RequestSource source{plan, 0, budget, Random{1}};
  expect(source.refill());
  const Request request = source.take();

  std::string spare_key;
  std::string spare_value;
  std::string next;
  const std::string_view key = source.names().pad(request.key, spare_key);
  const std::string value{records.make(key, request.action.dice(), spare_value)};
  expect(key.size() <= footprint.key_size && value.size() <= workload.fields.largest_record());
  expect(records.apply(records.make_field(key, request.action.dice(), spare_value), value, next));
}

void read_as_workload(const std::string& bytes) {
  Properties properties;
  properties.parse("recordcount=10\noperationcount=10", "defaults");
  properties.parse(decode_text(bytes, "input"), "input");
  properties.assign("fieldlengthhistogram=/dev/null");  // The input must not choose files to open.
  describe_ignored(properties);
  generate_requests(read_workload(properties, Stages::kLoadAndRun));
}

void read_as_histogram(const std::string& bytes) {
  expect(!parse_length_histogram(decode_text(bytes, "input"), "input").empty());
}

}  // namespace
}  // namespace pippin::ycsb

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  for (const auto read : {pippin::ycsb::read_as_workload, pippin::ycsb::read_as_histogram}) {
    try {
      read({data, size});
    } catch (const pippin::Error& error) {
      if (error.code() != pippin::Errc::kInvalidArgument) throw;
    }
  }
  return 0;
}
