// Protocol Buffers, in the two ways that its manual advises: `arena`, on a block that is reused;
// and `reuse`, of cleared messages.

#include <shapes.pb.h>

#include "tools/peers/round_trip.h"

namespace peer {

void fill(const bench::Text& from, proto::Text& to) {
  to.set_text(from.text.data(), from.text.size());
}

void fill(const bench::Tree& from, proto::Tree& to) {
  to.set_id(from.id);
  to.set_label(from.label.data(), from.label.size());
  if (from.children.empty()) return;
  auto child = from.children.begin();
  fill(*child, *to.mutable_left());
  fill(*++child, *to.mutable_right());
}

void fill(const bench::Mixed& from, proto::Mixed& to) {
  to.set_id(from.id);
  to.set_created(from.created);
  to.set_balance(from.balance);
  to.set_region(from.region);
  to.set_flags(from.flags);
  to.set_visits(from.visits);
  to.set_offset(from.offset);
  to.set_port(from.port);
  to.set_year(from.year);
  to.set_level(from.level);
  to.set_kind(from.kind);
  to.set_active(from.active);
  to.set_verified(from.verified);
  to.set_latitude(from.latitude);
  to.set_longitude(from.longitude);
  to.set_score(from.score);
  to.set_name(from.name.data(), from.name.size());
  to.set_email(from.email.data(), from.email.size());
  to.set_city(from.city.data(), from.city.size());
  to.set_tag(from.tag.data(), from.tag.size());
}

void fill(const bench::Pairs& from, proto::Pairs& to) {
  to.mutable_pairs()->Reserve(static_cast<int>(from.pairs.size()));
  for (const auto& [key, value] : from.pairs) {
    proto::Pair& pair = *to.add_pairs();
    pair.set_key(key.data(), key.size());
    pair.set_value(value.data(), value.size());
  }
}

std::uint64_t digest(const std::string& text) { return bench::digest_of(text.data(), text.size()); }
std::uint64_t digest(const proto::Text& it) { return digest(it.text()); }

std::uint64_t digest(const proto::Tree& it) {
  return it.id() + digest(it.label()) +
         (it.has_left() ? digest(it.left()) + digest(it.right()) : 0);
}

std::uint64_t digest(const proto::Mixed& it) {
  return bench::sum_of(it.id(), it.created(), it.balance(), it.region(), it.flags(), it.visits(),
                       it.offset(), it.port(), it.year(), it.level(), it.kind(), it.active(),
                       it.verified(), it.latitude(), it.longitude(), it.score(), digest(it.name()),
                       digest(it.email()), digest(it.city()), digest(it.tag()));
}

std::uint64_t digest(const proto::Pairs& it) {
  std::uint64_t sum = 0;
  for (const proto::Pair& pair : it.pairs()) sum += digest(pair.key()) + digest(pair.value());
  return sum;
}

proto::Text message_for(const bench::Text&);
proto::Tree message_for(const bench::Tree&);
proto::Mixed message_for(const bench::Mixed&);
proto::Pairs message_for(const bench::Pairs&);

template <class Sample>
struct RoundTrip {
  using Message = decltype(message_for(std::declval<Sample>()));

  Trip operator()() {
    if (!uses_arena) {
      sent.Clear();
      return through(sent, received);
    }
    google::protobuf::Arena arena{block.data(), block.size()};
    return through(*google::protobuf::Arena::CreateMessage<Message>(&arena),
                   *google::protobuf::Arena::CreateMessage<Message>(&arena));
  }

  Trip through(Message& from, Message& to) {
    fill(sample, from);
    const std::size_t size = from.ByteSizeLong();
    from.SerializeWithCachedSizesToArray(buffer.data());
    bench::obscure(buffer.data());
    return {size, to.ParseFromArray(buffer.data(), static_cast<int>(size)) ? digest(to) : 0};
  }

  const Sample& sample;
  bool uses_arena;
  Message sent{};
  Message received{};
  std::vector<char> block = std::vector<char>(1 << 18);
  std::vector<std::uint8_t> buffer = std::vector<std::uint8_t>(1 << 17);
};

}  // namespace peer

int main(int argc, char** argv) {
  return peer::measure_round_trips(argc, argv, []<class Sample>(const Sample& sample, auto way) {
    return peer::RoundTrip<Sample>{sample, way == "arena"};
  });
}
