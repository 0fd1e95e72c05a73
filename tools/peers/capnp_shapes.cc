// Cap'n Proto, building in one scratch segment, which is then read where it is. With the way
// `external`, a lone string is not copied but becomes a segment of its own.

// clang-format off
#include "tools/peers/kj_for_clang.h"
// clang-format on

#include <capnp/message.h>
#include <capnp/serialize.h>
#include <shapes.capnp.h>

#include "tools/peers/round_trip.h"

namespace peer {

capnp::Data::Reader data_of(std::string_view text) {
  return {reinterpret_cast<const capnp::byte*>(text.data()), text.size()};
}

void fill(const bench::Text& from, cap::Text::Builder to) { to.setText(data_of(from.text)); }

void fill(const bench::Tree& from, cap::Tree::Builder to) {
  to.setId(from.id);
  to.setLabel(data_of(from.label));
  if (from.children.empty()) return;
  auto child = from.children.begin();
  fill(*child, to.initLeft());
  fill(*++child, to.initRight());
}

void fill(const bench::Mixed& from, cap::Mixed::Builder to) {
  to.setId(from.id);
  to.setCreated(from.created);
  to.setBalance(from.balance);
  to.setRegion(from.region);
  to.setFlags(from.flags);
  to.setVisits(from.visits);
  to.setOffset(from.offset);
  to.setPort(from.port);
  to.setYear(from.year);
  to.setLevel(from.level);
  to.setKind(from.kind);
  to.setActive(from.active);
  to.setVerified(from.verified);
  to.setLatitude(from.latitude);
  to.setLongitude(from.longitude);
  to.setScore(from.score);
  to.setName(data_of(from.name));
  to.setEmail(data_of(from.email));
  to.setCity(data_of(from.city));
  to.setTag(data_of(from.tag));
}

void fill(const bench::Pairs& from, cap::Pairs::Builder to) {
  auto pair = to.initPairs(static_cast<unsigned>(from.pairs.size()));
  unsigned next = 0;
  for (const auto& [key, value] : from.pairs) {
    cap::Pair::Builder one = pair[next++];
    one.setKey(data_of(key));
    one.setValue(data_of(value));
  }
}

std::uint64_t digest(capnp::Data::Reader it) { return bench::digest_of(it.begin(), it.size()); }
std::uint64_t digest(cap::Text::Reader it) { return digest(it.getText()); }

std::uint64_t digest(cap::Tree::Reader it) {
  return it.getId() + digest(it.getLabel()) +
         (it.hasLeft() ? digest(it.getLeft()) + digest(it.getRight()) : 0);
}

std::uint64_t digest(cap::Mixed::Reader it) {
  return bench::sum_of(it.getId(), it.getCreated(), it.getBalance(), it.getRegion(), it.getFlags(),
                       it.getVisits(), it.getOffset(), it.getPort(), it.getYear(), it.getLevel(),
                       it.getKind(), it.getActive(), it.getVerified(), it.getLatitude(),
                       it.getLongitude(), it.getScore(), digest(it.getName()),
                       digest(it.getEmail()), digest(it.getCity()), digest(it.getTag()));
}

std::uint64_t digest(cap::Pairs::Reader it) {
  std::uint64_t sum = 0;
  for (const cap::Pair::Reader pair : it.getPairs()) {
    sum += digest(pair.getKey()) + digest(pair.getValue());
  }
  return sum;
}

cap::Text root_for(const bench::Text&);
cap::Tree root_for(const bench::Tree&);
cap::Mixed root_for(const bench::Mixed&);
cap::Pairs root_for(const bench::Pairs&);

template <class Sample>
Trip round_trip(const Sample& sample, kj::ArrayPtr<capnp::word> scratch, bool is_external) {
  using Root = decltype(root_for(sample));
  capnp::MallocMessageBuilder builder{scratch};
  auto root = builder.initRoot<Root>();
  if constexpr (std::is_same_v<Root, cap::Text>) {
    if (is_external)
      root.adoptText(builder.getOrphanage().referenceExternalData(data_of(sample.text)));
  }
  if (!is_external) fill(sample, root);
  const auto segments = builder.getSegmentsForOutput();
  bench::obscure(segments.begin());
  capnp::SegmentArrayMessageReader reader{segments};
  return {sizeof(capnp::word) * capnp::computeSerializedSizeInWords(segments),
          digest(reader.getRoot<Root>())};
}

}  // namespace peer

int main(int argc, char** argv) {
  kj::Array<capnp::word> scratch = kj::heapArray<capnp::word>(1 << 14);
  std::ranges::fill(scratch.asBytes(), 0);
  return peer::measure_round_trips(argc, argv, [&](const auto& sample, auto way) {
    return [&, is_external = way == "external"] {
      return peer::round_trip(sample, scratch, is_external);
    };
  });
}
