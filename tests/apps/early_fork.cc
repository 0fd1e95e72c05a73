// Usage: early_fork URL MICROSECONDS
//
// Forks so long after another thread has begun to open stores, and exits with 0 if the child can
// open them too.

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include <pippin/pippin.h>

namespace {

void use_stores(const char* url) {
  pippin::run({.cores = 1, .pin = false}, [&] {
    pippin::kv::Store::open("shm://", {.memory = 16 << 20}).put("key", "value");
    pippin::kv::Store::open(url, {.fabric = {.tls = true}}).put("key", "value");
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::jthread opener{use_stores, argv[1]};
  std::this_thread::sleep_for(std::chrono::microseconds{std::stoi(argv[2])});
  if (::fork() == 0) {
    ::alarm(30);
    use_stores(argv[1]);
    ::_exit(0);
  }
  int status = 0;
  ::wait(&status);
  return status == 0 ? 0 : 1;
}
