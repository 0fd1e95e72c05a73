#include "apps/ycsb/workload/workload.h"

#include <gmock/gmock.h>

#include "apps/ycsb/workload/sizing.h"
#include "tests/apps/ycsb/helpers.h"

namespace pippin::ycsb {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// `lines` start at line 3 of the file.
std::string refusal_of_lines(const std::string& lines) {
  Properties properties;
  properties.parse("recordcount=10\noperationcount=10\n" + lines, "file");
  return refusal_of([&] { read_workload(properties, Stages::kLoadAndRun); });
}

TEST(Workload, DefaultsAreThoseOfYcsbsCode) {
  const Workload workload = workload_with({});
  EXPECT_THAT(workload.mix, ElementsAre(0.95, 0.05, 0, 0, 0));
  EXPECT_EQ(workload.popularity.kind, Popularity::kUniform);
  EXPECT_EQ(workload.fields.count, 10);
  EXPECT_EQ(workload.fields.largest_record(), 1000);
  EXPECT_TRUE(workload.fields.read_all);
  EXPECT_FALSE(workload.fields.write_all);
  EXPECT_TRUE(workload.hashed_keys);
  EXPECT_EQ(workload.insert_count, 1000);
  EXPECT_EQ(workload.clients, 1);
}

TEST(Workload, ProportionsAreWeights) {
  EXPECT_THAT(workload_with({"readproportion=30", "updateproportion=10"}).mix,
              ElementsAre(0.75, 0.25, 0, 0, 0));
}

TEST(Workload, CountsMayHaveAnExponentAndWordsAnyCase) {
  const Workload workload = workload_with({"RecordCount=1.5E+06", "operationcount=+1e3",
                                           "requestdistribution=Zipfian", "writeallfields=TRUE"});
  EXPECT_EQ(workload.record_count, 1'500'000);
  EXPECT_EQ(workload.operation_count, 1000);
  EXPECT_EQ(workload.popularity.kind, Popularity::kZipfian);
  EXPECT_TRUE(workload.fields.write_all);
}

TEST(Workload, ABadValueIsRefusedNamingFileLineAndKey) {
  for (const std::string line : {"recordcount=-1",
                                 "recordcount=0",
                                 "recordcount=",
                                 "recordcount=1,000,000",
                                 "recordcount=1.000",
                                 "recordcount=1e-1",
                                 "recordcount=10k",
                                 "recordcount=1e12",
                                 "recordcount=99999999999999999999999",
                                 "operationcount=0",
                                 "readproportion=0,5",
                                 "readproportion=50%",
                                 "readproportion=-0.5",
                                 "readproportion=nan",
                                 "readproportion=inf",
                                 "readproportion=0\nupdateproportion=0",
                                 "requestdistribution=gaussian",
                                 "fieldlengthdistribution=latest",
                                 "fieldlengthhistogram=/no/such\nfieldlengthdistribution=histogram",
                                 "insertorder=random",
                                 "writeallfields=yes",
                                 "fieldcount=0",
                                 "fieldlength=6710887",
                                 "minfieldlength=101\nfieldlengthdistribution=uniform",
                                 "dataintegrity=true\nfieldlengthdistribution=uniform",
                                 "insertstart=10",
                                 "insertcount=6\ninsertstart=5",
                                 "zeropadding=1021",
                                 "threadcount=0",
                                 "threadcount=250001",
                                 "hotspotdatafraction=1.5",
                                 "exponential.percentile=100",
                                 "zipfianconstant=-1",
                                 "workload=site.ycsb.workloads.TimeSeriesWorkload"}) {
    EXPECT_THAT(refusal_of_lines(line), StartsWith("file:3: " + line.substr(0, line.find('='))));
  }
}

TEST(Workload, AMissingCountIsNamed) {
  Properties properties;
  properties.parse("recordcount=1", "file");
  EXPECT_THAT(refusal_of([&] { read_workload(properties, Stages::kRun); }),
              StartsWith("file: operationcount is not set"));
  EXPECT_EQ(read_workload(properties, Stages::kLoad).insert_count, 1);
}

TEST(Workload, TheShortestScanMayNotBeLongerThanTheLongest) {
  EXPECT_THAT(refusal_of_lines("minscanlength=9\nmaxscanlength=8"),
              HasSubstr("above maxscanlength"));
}

TEST(Workload, ARunOfInsertsAloneNeedsNoRecords) {
  EXPECT_NO_THROW(workload_with(
      {"recordcount=0", "readproportion=0", "updateproportion=0", "insertproportion=1"}));
}

TEST(LengthHistogram, ABucketStandsForOneBlockMoreThanItsNumber) {
  EXPECT_THAT(parse_length_histogram("BlockSize\t8\r\n0\t3\r\n1\t0\r\n\r\n4 1\r\n", "file"),
              ElementsAre(FieldsAre(8, 3), FieldsAre(40, 4)));
}

TEST(LengthHistogram, AFaultIsRefusedNamingItsLine) {
  const auto reading = [](std::string_view text) {
    return refusal_of([=] { parse_length_histogram(text, "file"); });
  };
  EXPECT_THAT(reading("0\t1"), StartsWith("file:1:"));
  EXPECT_THAT(reading("BlockSize\t0"), StartsWith("file:1:"));
  EXPECT_THAT(reading("BlockSize\t1\n0\t-1"), StartsWith("file:2:"));
  EXPECT_THAT(reading("BlockSize\t1024\n65536\t1"), StartsWith("file:2:"));
  EXPECT_THAT(reading("BlockSize\t1\n0\t0"), HasSubstr("no bucket"));
}

TEST(Footprint, AllowsForTheInsertsOfTheRun) {
  const Workload workload = workload_with({"insertproportion=1", "operationcount=20000"});
  const Footprint footprint = footprint_of(workload, Records{workload.fields});
  EXPECT_THAT(footprint.keys, AllOf(testing::Gt(11'500), testing::Lt(12'000)));
  EXPECT_THAT(footprint.least_keys, AllOf(testing::Gt(10'000), testing::Lt(10'500)));
  EXPECT_EQ(footprint.value_size, 1000);
}

TEST(Footprint, AllowsForTheRecordsThatClientsHaveInFlight) {
  const Workload workload = workload_with({"threadcount=4096"});
  EXPECT_GT(footprint_of(workload, Records{workload.fields}).records, 1000 + 4096);
}

}  // namespace
}  // namespace pippin::ycsb
