// Any frames, one after another, are answered, delivered or dropped, and no buffer is lost. Each
// has its size in front, in a byte, and gets the Ethernet header and the IP checksum that let it
// in.

#include <pippin/net/udp.h>

#include "tests/net/wire.h"
#include "tests/support/fibers.h"

namespace {

namespace stack = pippin::net::stack;
namespace trial = stack::trial;

std::string frame_from(std::string_view bytes) {
  const bool is_ip = bytes.size() >= sizeof(stack::IpHeader) && (bytes[1] & 1) == 0;
  if (!is_ip) return trial::arp_frame(0, 0).substr(0, 12) + std::string{bytes};
  auto header = pippin::load<stack::IpHeader>(std::as_bytes(std::span{bytes}).data());
  header.checksum = 0;
  header.to = trial::kOurIp;
  return trial::ip_frame(header, bytes.substr(sizeof header));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  pippin::test::on_one_core([&] {
    trial::Wire& wire =
        trial::Wire::plug_in("&gateway=192.0.2.1&neighbour=192.0.2.1@2:0:0:0:0:1&nap_us=10000");
    auto socket = pippin::net::UdpSocket::bind("0.0.0.0:257");
    for (std::string_view rest{data, size}; !rest.empty();) {
      const std::string_view bytes = rest.substr(1, static_cast<unsigned char>(rest.front()));
      wire.arriving.push_back(frame_from(bytes));
      rest.remove_prefix(1 + bytes.size());
    }
    wire.settle();
  });
  return 0;
}
