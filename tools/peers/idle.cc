// The CPU time of a whole process, with every core started and a store open that was just in use.

#include <ctime>

#include <fmt/format.h>

#include <pippin/pippin.h>

int main() {
  pippin::run({}, [] {
    constexpr std::chrono::duration<double> kIdle{5};
    const auto store = pippin::kv::Store::open("shm://");
    pippin::on_each_core([&] { store.put("key", "value"); });
    const std::clock_t before = std::clock();
    pippin::sleep_for(kIdle);
    const double used = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    fmt::print("{{\"percent_of_core\": {}}}\n", 100 * used / kIdle.count());
  });
}
