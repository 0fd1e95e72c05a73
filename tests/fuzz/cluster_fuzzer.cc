// Parses arbitrary bytes as a cluster URL, a cluster map, a member status and a request of the tcp
// fabric. Each parser must either reject the bytes or return a valid value.

#include <cstdlib>

#include "kv/cluster/map/cluster_state.h"
#include "kv/cluster/map/plan.h"
#include "rdma/tcp/session.h"

namespace {

using namespace pippin;  // NOLINT(google-build-using-namespace)

/// Only the first step may refuse.
template <class Parse, class Check>
void try_as(Parse parse, Check is_sound) {
  std::optional<decltype(parse())> value;
  try {
    value = parse();
  } catch (const Error&) {
    return;
  }
  if (!is_sound(*value)) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using kv::cluster::ClusterUrl;
  using kv::cluster::Map;
  const std::string text{data, size};
  try_as([&] { return ClusterUrl::parse("etcd://" + text); },
         [](const ClusterUrl& url) { return ClusterUrl::parse(url.to_string()).name == url.name; });
  try_as([&] { return Map::parse((size % 2 == 0 ? "PIPNMAP\1" : "PIPNMAP\2") + text); },
         [](const Map& map) {
           const std::array<kv::cluster::MemberStatus, 2> present{
               {{1, "a", map.version}, {2, "b", map.version}}};
           return Map::parse(plan(map, present).to_bytes()).id == map.id;
         });
  try_as([&] { return kv::cluster::MemberStatus::parse("PIPNMEM\2" + text); },
         [](const kv::cluster::MemberStatus& status) {
           Map map{7, 1, 2, 1000, {{1, "a", false, false, 0, status.folder}}, {{1, {1}}, {1}}};
           return Map::parse(plan(map, {&status, 1}).to_bytes()).id == map.id;
         });
  if (size < sizeof(rdma::tcp::Request)) return 0;
  const auto* const bytes = reinterpret_cast<const std::byte*>(data);
  const auto request = load<rdma::tcp::Request>(bytes);
  if (size - sizeof request < request.body_size()) return 0;  // A session waits for the rest.
  try_as([&] { return rdma::tcp::verb_of(request, bytes + sizeof request, nullptr, kMiB); },
         [](const rdma::Verb& verb) {
           return verb.remote.offset <= kMiB && verb.length <= kMiB - verb.remote.offset;
         });
  return 0;
}
