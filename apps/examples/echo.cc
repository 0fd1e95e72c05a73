// Usage: echo [ADDRESS]    Sends back whatever it is sent, on every core.

#include <array>
#include <iostream>

#include <pippin/pippin.h>

namespace net = pippin::net;

namespace {

void echo(net::Stream& stream) {
  std::array<char, 1024> buffer;
  try {
    while (const std::size_t size = stream.read_some(buffer)) stream.write({buffer.data(), size});
  } catch (const pippin::Error&) {
    // This client is gone, which is no reason to stop serving the others.
  }
}

void serve(net::Listener& listener) {
  pippin::FiberGroup connections;
  for (;;) connections.spawn([stream = listener.accept()]() mutable { echo(stream); });
}

void listen_on_every_core(const char* where) {
  auto first = net::Listener::bind(where, {.share_port = true});
  const net::Address address = first.address();
  std::cout << "listening on " << address.to_string() << std::endl;
  pippin::on_each_core([&] {
    auto own = pippin::this_core() == 0 ? std::move(first)
                                        : net::Listener::bind(address, {.share_port = true});
    serve(own);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  pippin::run({.stop_on_signal = true}, [&] { listen_on_every_core(argc > 1 ? argv[1] : "7000"); });
} catch (const pippin::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == pippin::Errc::kInterrupted ? 0 : 1;
}
