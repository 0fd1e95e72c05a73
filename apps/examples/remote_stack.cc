// Usage: remote_stack [URL]    Treiber's lock-free stack, on a memory node.

#include <atomic>
#include <iostream>
#include <optional>
#include <span>

#include <pippin/pippin.h>

namespace rdma = pippin::rdma;

namespace {

/// No node is ever reused, so a top that looks unchanged is unchanged.
class RemoteStack {
 public:
  RemoteStack(const rdma::RemoteMemory& memory, std::uint64_t capacity)
      : memory_{memory},
        top_{memory.area("stack top", 8).start},
        used_{memory.area("stack nodes used", 8).start},
        nodes_{memory.area("stack nodes", capacity * sizeof(Node))} {}

  void push(std::uint64_t value) const {
    const std::uint64_t place = memory_.fetch_and_add(used_, sizeof(Node));
    if (place >= nodes_.size) throw std::length_error{"the stack has used all its nodes"};
    const rdma::RemoteAddress address = nodes_.start + place;

    Node node{.below = 0, .value = value};
    for (std::uint64_t found = 0;; node.below = found) {
      rdma::Verbs verbs{memory_};
      verbs.write(address, std::as_bytes(std::span{&node, 1}));
      verbs.compare_and_swap(top_, node.below, address.offset, found);  // Never passes the WRITE.
      verbs.wait();                                                     // One round trip for both.
      if (found == node.below) return;
    }
  }

  std::optional<std::uint64_t> pop() const {
    for (std::uint64_t top = memory_.read_word(top_); top != 0;) {
      Node node{};
      memory_.read({top}, std::as_writable_bytes(std::span{&node, 1}));
      const std::uint64_t found = memory_.compare_and_swap(top_, top, node.below);
      if (found == top) return node.value;
      top = found;
    }
    return std::nullopt;
  }

 private:
  struct Node {
    std::uint64_t below;
    std::uint64_t value;
  };

  rdma::RemoteMemory memory_;
  rdma::RemoteAddress top_;
  rdma::RemoteAddress used_;
  rdma::Extent nodes_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::atomic<std::uint64_t> sum = 0;
  pippin::run({.cores = 2}, [&] {
    const RemoteStack stack{rdma::RemoteMemory::open(argc > 1 ? argv[1] : "shm://"), 100'000};
    pippin::on_each_core([&] {
      pippin::FiberGroup clients;
      for (std::uint64_t i = 1; i <= 100; ++i) {
        clients.spawn([&, i] {
          stack.push(i);
          sum += stack.pop().value();
        });
      }
      clients.join();
    });
  });
  std::cout << sum << '\n';  // 10100: each value was popped once.
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
