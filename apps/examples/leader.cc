// Elects one leader among all the processes that run this with the same URL, which may be a node's
// or a cluster's. If the leader is killed, or is cut off, another process takes over.

#include <iostream>

#include <pippin/pippin.h>

using namespace std::chrono_literals;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: leader URL\n";
    return 2;
  }
  const std::string url = argv[1];
  try {
    pippin::run({.cores = 1}, [&] {
      const auto locks = pippin::kv::Locks::open(url, {.table = "elections"});
      for (;; pippin::sleep_for(1s)) {
        try {
          const pippin::kv::Lease lease = locks.lock("leader");
          // Send the token with each order, so that others can refuse a former leader's orders.
          std::cout << "leading with token " << lease.token() << std::endl;
          while (lease.is_valid()) pippin::sleep_for(100ms);
          std::cout << "no longer leading" << std::endl;
        } catch (const pippin::Error& error) {
          std::cerr << error.what() << '\n';  // The next call connects again.
        }
      }
    });
  } catch (const pippin::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
