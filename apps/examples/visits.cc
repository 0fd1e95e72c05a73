// Five thousand clients on each of two cores count their visits in one key.

#include <iostream>

#include <pippin/pippin.h>

int main() {
  pippin::run({.cores = 2}, [] {                     // runs the function as a fiber on core 0
    auto store = pippin::kv::Store::open("shm://");  // an embedded memory node
    pippin::on_each_core([&] {                       // returns when every core is done
      pippin::FiberGroup clients;
      for (int i = 0; i < 5'000; ++i)
        clients.spawn([&, i] {
          store.put("user" + std::to_string(i), "hello");
          store.modify("visits", [](std::optional<std::string_view> old) {
            return std::to_string(old ? std::stol(std::string{*old}) + 1 : 1);
          });
        });
      clients.join();  // rethrows the first failure
    });
    std::cout << store.get("visits").value_or("none") << '\n';  // 10000
  });
}
