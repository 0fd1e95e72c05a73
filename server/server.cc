#include "server/server.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "runtime/log.h"
#include "runtime/runtime.h"

namespace pippin::serve {

using namespace std::chrono_literals;

Server::Server(const kv::Store& store, Settings settings)
    : settings_{std::move(settings)}, store_{store} {}

Server::Server(Settings settings, const kv::Store& store) : Server{store, std::move(settings)} {
  first_core_.runtime().call_all({sched::Role::kService}, [this] {
    core_states_[this_core()] =
        &runtime::Core::here().start<CoreState>(store_, settings_.max_request);
  });
  stages_ = std::make_unique<runtime::Stages>(settings_.stages);
}

Server::~Server() {
  if (stages_) stages_->close();
  first_core_.scheduler().cancel(flusher_);
  first_core_.scheduler().wait_for(flusher_);
  first_core_.runtime().call_all({sched::Role::kService}, [this] {
    if (CoreState* const own = core_states_[this_core()]) runtime::Core::here().stop(*own);
  });
}

bool Server::is_password(std::string_view guess) const {
  const auto digest_of = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    ::SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
    return digest;
  };
  return ::CRYPTO_memcmp(digest_of(guess).data(), digest_of(settings_.password).data(),
                         SHA256_DIGEST_LENGTH) == 0;
}

Counters Server::counters() const {
  std::vector<Counters> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = core_state().all_counters(); });
  Counters sum;
  for (const Counters& each : of_core) sum += each;
  return sum;
}

std::int64_t Server::uptime_seconds() const { return (Clock::now() - started_) / 1s; }

void Server::flush_at(Time time) {
  on_core(0, [&] {
    flush_due_ = time;
    if (time == sched::kNever || !flusher_.has_ended()) return;
    first_core_.scheduler().spawn(flusher_, {}, [this] {
      for (; flush_due_ != sched::kNever; sleep_for(50ms)) {
        if (Clock::now() < flush_due_) continue;
        flush_due_ = sched::kNever;
        try {
          core_state().keyspace().flush(0);
        } catch (const Error& error) {
          runtime::log("a delayed flush_all has failed: {}", error.what());
        }
      }
    });
  });
}

}  // namespace pippin::serve
