// FlatBuffers, with a builder that is cleared and reused, and its verifier.

#include <shapes_generated.h>

#include "tools/peers/round_trip.h"

namespace peer {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

auto build(Builder& to, std::string_view text) { return to.CreateString(text.data(), text.size()); }
auto build(Builder& to, const bench::Text& from) {
  return flat::CreateText(to, build(to, from.text));
}

flatbuffers::Offset<flat::Tree> build(Builder& to, const bench::Tree& from) {
  if (from.children.empty()) return flat::CreateTree(to, from.id, build(to, from.label));
  auto child = from.children.begin();
  const auto left = build(to, *child);
  const auto right = build(to, *++child);
  return flat::CreateTree(to, from.id, build(to, from.label), left, right);
}

auto build(Builder& to, const bench::Mixed& it) {
  return flat::CreateMixed(to, it.id, it.created, it.balance, it.region, it.flags, it.visits,
                           it.offset, it.port, it.year, it.level, it.kind, it.active, it.verified,
                           it.latitude, it.longitude, it.score, build(to, it.name),
                           build(to, it.email), build(to, it.city), build(to, it.tag));
}

auto build(Builder& to, const bench::Pairs& from) {
  static std::vector<flatbuffers::Offset<flat::Pair>> pairs;
  pairs.clear();
  for (const auto& [key, value] : from.pairs) {
    pairs.push_back(flat::CreatePair(to, build(to, key), build(to, value)));
  }
  return flat::CreatePairs(to, to.CreateVector(pairs));
}

std::uint64_t digest(const flatbuffers::String* text) {
  return bench::digest_of(text->data(), text->size());
}
std::uint64_t digest(const flat::Text& it) { return digest(it.text()); }

std::uint64_t digest(const flat::Tree& it) {
  const flat::Tree* const left = it.left();
  return it.id() + digest(it.label()) + (left != nullptr ? digest(*left) + digest(*it.right()) : 0);
}

std::uint64_t digest(const flat::Mixed& it) {
  return bench::sum_of(it.id(), it.created(), it.balance(), it.region(), it.flags(), it.visits(),
                       it.offset(), it.port(), it.year(), it.level(), it.kind(), it.active(),
                       it.verified(), it.latitude(), it.longitude(), it.score(), digest(it.name()),
                       digest(it.email()), digest(it.city()), digest(it.tag()));
}

std::uint64_t digest(const flat::Pairs& it) {
  std::uint64_t sum = 0;
  for (const flat::Pair* pair : *it.pairs()) sum += digest(pair->key()) + digest(pair->value());
  return sum;
}

template <class Root>
Trip finish_and_read(Builder& builder, flatbuffers::Offset<Root> root) {
  builder.Finish(root);
  const std::uint8_t* const bytes = builder.GetBufferPointer();
  bench::obscure(bytes);
  const bool is_sound = flatbuffers::Verifier{bytes, builder.GetSize()}.VerifyBuffer<Root>(nullptr);
  return {builder.GetSize(), is_sound ? digest(*flatbuffers::GetRoot<Root>(bytes)) : 0};
}

}  // namespace
}  // namespace peer

int main(int argc, char** argv) {
  peer::Builder builder{1 << 17};
  return peer::measure_round_trips(argc, argv, [&](const auto& sample, auto /*way*/) {
    return [&] {
      builder.Clear();
      return peer::finish_and_read(builder, peer::build(builder, sample));
    };
  });
}
