// Cap'n Proto's RPC between two parties, with a hint of each message's size.

// clang-format off
#include "tools/peers/kj_for_clang.h"
// clang-format on

#include <capnp/ez-rpc.h>
#include <shapes.capnp.h>

#include <cstring>

#include "tools/peers/echo_calls.h"

namespace {

capnp::MessageSize room_for(capnp::Data::Reader text) { return {text.size() / 8 + 8, 0}; }

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): kj owns it by its own type.
class Mirror final : public cap::Mirror::Server {
  kj::Promise<void> echo(EchoContext context) override {
    const capnp::Data::Reader text = context.getParams().getText();
    context.initResults(room_for(text)).setText(text);
    return kj::READY_NOW;
  }
};

void serve() {
  capnp::EzRpcServer server{kj::heap<Mirror>(), "127.0.0.1"};
  std::cout << "listening on 127.0.0.1:" << server.getPort().wait(server.getWaitScope())
            << std::endl;
  kj::NEVER_DONE.wait(server.getWaitScope());
}

kj::Promise<void> keep_calling(cap::Mirror::Client& mirror, capnp::Data::Reader text,
                               peer::CallTimer& timer) {
  auto request = mirror.echoRequest(room_for(text));
  request.setText(text);
  return request.send().then(
      [&, text, sent = pippin::Clock::now()](auto response) -> kj::Promise<void> {
        const capnp::Data::Reader echo = response.getText();
        const bool is_same =
            echo.size() == text.size() && std::memcmp(echo.begin(), text.begin(), text.size()) == 0;
        if (!timer.note_answer(sent, is_same)) return kj::READY_NOW;
        return keep_calling(mirror, text, timer);
      });
}

void call(const std::string& address, const std::string& text, std::size_t in_flight) {
  capnp::EzRpcClient client{address.c_str()};
  auto mirror = client.getMain<cap::Mirror>();
  const capnp::Data::Reader data{reinterpret_cast<const capnp::byte*>(text.data()), text.size()};
  peer::CallTimer timer;
  auto callers = kj::heapArrayBuilder<kj::Promise<void>>(in_flight);
  while (!callers.isFull()) callers.add(keep_calling(mirror, data, timer));
  kj::joinPromises(callers.finish()).wait(client.getWaitScope());
  timer.print();
}

}  // namespace

int main(int argc, char** argv) { return peer::serve_or_call(argc, argv, serve, call); }
