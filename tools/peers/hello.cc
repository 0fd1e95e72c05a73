// The least that a program with fibers and an embedded store does, to measure its start.

#include <cstdio>

#include <pippin/pippin.h>

int main() {
  pippin::run({}, [] {
    const auto store = pippin::kv::Store::open("shm://");
    pippin::spawn([&] { store.put("greeting", "hello"); }).join();
    std::puts(store.get("greeting").value_or("none").c_str());
  });
}
