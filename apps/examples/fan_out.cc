// Asks five shops for a price at once, and goes on with those that answer in time.

#include <iostream>
#include <map>
#include <string>

#include <pippin/pippin.h>

using namespace std::chrono_literals;
namespace net = pippin::net;

namespace {

/// Stands in for a server elsewhere. Its fiber is unwound when the runtime stops.
net::Address open_shop(int price, pippin::Duration delay) {
  auto listener = net::Listener::bind("0");
  const net::Address address = listener.address();
  pippin::spawn([=, listener = std::move(listener)]() mutable {
    net::Stream customer = listener.accept();
    pippin::sleep_for(delay);
    customer.write(std::to_string(price));
  });
  return address;
}

int ask_price(const net::Address& shop) {
  net::Stream stream = net::Stream::connect(shop);
  std::string answer(2, ' ');
  return stream.read(answer) ? std::stoi(answer) : 0;
}

void compare_prices(const std::map<std::string, net::Address>& shops) {
  std::map<std::string, int> prices;  // The fibers of one core share it without a lock.
  const bool all_answered = pippin::with_timeout(500ms, [&] {
    pippin::FiberGroup askers;
    for (const auto& shop : shops) {
      askers.spawn([&] { prices.emplace(shop.first, ask_price(shop.second)); });
    }
    askers.join();
  });  // Those who still waited have been unwound, and their sockets closed.

  for (const auto& [name, price] : prices) std::cout << name << ": " << price << '\n';
  if (!all_answered) std::cout << shops.size() - prices.size() << " did not answer\n";
}

}  // namespace

int main() {
  pippin::run({.cores = 1}, [] {
    compare_prices({{"ash", open_shop(31, 1ms)},
                    {"beech", open_shop(27, 5ms)},
                    {"cedar", open_shop(12, 1h)},
                    {"elm", open_shop(29, 0ms)},
                    {"fir", open_shop(10, 1h)}});
  });
}
