#include <pippin/rpc/serialize.h>

#include "apps/bench/shapes.h"
#include "apps/bench/suite.h"

namespace pippin::bench {
namespace {

struct SerializeArguments : CommonArguments {
  std::vector<std::string> shapes{kShapes.begin(), kShapes.end()};
  std::vector<std::string> ways{"flat", "gather"};
};

std::uint64_t digest(std::string_view text) { return digest_of(text.data(), text.size()); }
std::uint64_t digest(const Text& message) { return digest(message.text); }

std::uint64_t digest(const Tree& tree) {
  std::uint64_t sum = tree.id + digest(tree.label);
  for (const Tree& child : tree.children) sum += digest(child);
  return sum;
}

std::uint64_t digest(const Mixed& it) {
  return sum_of(it.id, it.created, it.balance, it.region, it.flags, it.visits, it.offset, it.port,
                it.year, it.level, it.kind, it.active, it.verified, it.latitude, it.longitude,
                it.score, digest(it.name), digest(it.email), digest(it.city), digest(it.tag));
}

std::uint64_t digest(const Pairs& message) {
  std::uint64_t sum = 0;
  for (const auto& [key, value] : message.pairs) sum += digest(key) + digest(value);
  return sum;
}

/// Measures two methods. `flat` encodes into one buffer and decodes that buffer. `gather` builds
/// the scatter-gather list for a NIC, and decodes what the NIC would have delivered. Both validate
/// the message and read every field.
template <class Shape>
void measure_shape(Sheet& sheet, Json settings, Duration window, const Shape& sample) {
  constexpr std::uint64_t kSampleEvery = 256;
  std::vector<std::byte> buffer = rpc::encode(sample);
  rpc::Gather gather;
  std::uint64_t checksum = 0;
  const auto read = [&](std::span<const std::byte> bytes) {
    obscure(bytes.data());
    checksum = digest(rpc::decode<Shape>(bytes));
    obscure(&checksum);
  };
  obscure(&sample);
  obscure(&gather);
  const Measurement result =
      settings["way"] == "flat"
          ? repeat_for(window, kSampleEvery, [&] { read(rpc::encode(sample, buffer)); })
          : repeat_for(window, kSampleEvery, [&] {
              rpc::encode(sample, gather);
              read(buffer);
            });
  sheet.add(std::move(settings), result,
            {{"ns", 1e9 / result.rate()}, {"bytes", buffer.size()}, {"checksum", checksum}});
}

void run_serialize_suite(const SerializeArguments& arguments) {
  Sheet sheet{"serialize"};
  sheet.fill_and_print(arguments.json, [&] {
    for (const std::string& shape : arguments.shapes) {
      for (const std::string& way : arguments.ways) {
        Samples{}.with(shape, [&](const auto& sample) {
          measure_shape(sheet, {{"shape", shape}, {"way", way}}, arguments.window, sample);
        });
      }
    }
  });
}

}  // namespace

void add_serialize_suite(CLI::App& suites) {
  static constexpr std::array<std::string_view, 2> kWays{"flat", "gather"};
  const auto arguments = std::make_shared<SerializeArguments>();
  CLI::App& command = *suites.add_subcommand("serialize", "Encoding and decoding of messages");
  arguments->add_flags(command);
  add_list(command, "--shape",
           "string64, string1k, string64k, tree1, tree3, tree5, record or pairs (all)",
           arguments->shapes,
           [](std::string_view text) { return choose("--shape", text, kShapes); });
  add_list(command, "--way", "flat or gather (both)", arguments->ways,
           [](std::string_view text) { return choose("--way", text, kWays); });
  command.callback([arguments] { run_serialize_suite(*arguments); });
}

}  // namespace pippin::bench
