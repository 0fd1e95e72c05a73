#include "kv/lock/lock_client.h"

#include "base/fail.h"
#include "rdma/batch.h"
#include "runtime/backoff.h"

namespace pippin::kv {

/// Carries out one lock request: acquires the lock, renews the lease, and releases the lock.
class LockClient::Agent {
 public:
  Agent(LockClient& client, LockRequest& request)
      : client_{client}, request_{request}, entry_{client.directory_.find(request.name_hash)} {}

  void run() {
    if (!enter_at_once() && request_.queues && is_wanted()) enter_from_queue();
    if (request_.token == 0) return;
    keep_lease();
    leave();
  }

 private:
  bool is_wanted() const { return !request_.dropped && !client_.stopping_; }

  bool enter_at_once() {
    word_ = entry_.seen.word;
    while (!entry_.seen.queue.tail && word_.admits(request_.shared) && is_wanted()) {
      if (try_enter()) return true;
      if (request_.queues) return false;
    }
    if (request_.queues || !client_.is_abandoned(entry_, word_) || !try_enter()) return false;
    // Clear the queue's tail, which would keep later callers off the fast path. The word has not
    // changed for a whole lease, so any live waiter would have acquired the lock by now.
    rdma::compare_and_swap(client_.connection_, entry_.tail(), entry_.seen.queue.tail.word(), 0);
    return true;
  }

  void enter_from_queue() {
    LockQueues::Place place{client_.queues_, entry_};
    place.wait_for_turn(request_.dropped, client_.stopping_);
    if (place.has_stepped_out()) return;

    for (word_ = place.watch();;) {
      const bool may_enter = word_.admits(request_.shared) || client_.is_abandoned(entry_, word_);
      if (!is_wanted() || (may_enter && try_enter())) return;
      if (may_enter) continue;
      const std::optional<LockWord> news = place.await_news();
      word_ = news ? *news : place.watch();
    }
  }

  bool try_enter() {
    if (word_.is_worn_out()) {
      fail(Errc::kFull, "a lock has used up its 2^48 fencing tokens; use another name");
    }
    const sched::PriorityBoost priority_boost{client_.scheduler_};
    const bool takes_over = !word_.admits(request_.shared);
    const Time sent = client_.scheduler_.now();
    if (!change_to(word_.entered(request_.shared))) return false;
    client_.counters_.takeovers += takes_over ? 1 : 0;
    client_.observations_.erase(entry_.start.offset);
    extend_lease(sent);
    request_.token = client_.connection_.membership().first_token + word_.stamp();
    request_.news.wake_all();
    return true;
  }

  void keep_lease() {
    constexpr int kRenewalsPerLease = 4;
    const sched::PriorityBoost priority_boost{client_.scheduler_};
    while (is_wanted() && request_.is_valid()) {
      const Time due = request_.valid_until - client_.lease_ + client_.lease_ / kRenewalsPerLease;
      if (client_.scheduler_.park_until(due) != sched::Woken::kByDeadline) continue;
      const Time sent = client_.scheduler_.now();
      if (change_as_holder(&LockWord::renewed) && request_.is_valid()) extend_lease(sent);
    }
    client_.counters_.lost_leases += is_wanted() ? 1 : 0;
  }

  void leave() {
    const Time lease_end = std::exchange(request_.valid_until, {});
    if (change_as_holder(&LockWord::left, lease_end) && word_.is_free() && line_.tail) {
      client_.queues_.tell_freed(line_.watcher, word_);
    }
  }

  void extend_lease(Time sent) {
    constexpr int kClockDrift = 64;  // Clocks may drift apart by one part in this many.
    request_.valid_until = sent + client_.lease_ - client_.lease_ / kClockDrift;
  }

  /// Renews or releases the lock, and returns false if the lock is lost. A shared holder retries a
  /// lost CAS, since other readers change the word too. It may do so only while its lease lasts: a
  /// word that is found later may belong to a client that has taken the lock over, and no longer
  /// count this holder.
  bool change_as_holder(LockWord (LockWord::*next)() const, std::optional<Time> lease_end = {}) {
    constexpr unsigned kMostDoublings = 6;
    for (unsigned failures = 0; !is_lost_; ++failures) {
      // Back off only after every second failure. The first CAS after a pause has a stale expected
      // value and mostly just fetches the current word, so the next one follows at once.
      if (failures != 0 && failures % 2 == 0) {
        runtime::back_off(client_.connection_.core(), failures / 2, kMostDoublings);
      }
      if (change_to((word_.*next)())) return true;
      is_lost_ =
          !request_.shared || client_.scheduler_.now() >= lease_end.value_or(request_.valid_until);
    }
    request_.valid_until = {};
    return false;
  }

  /// Tries one CAS from `word_` to `next`. Win or lose, `word_` is then the lock's latest word.
  bool change_to(LockWord next) {
    std::uint64_t found = 0;
    rdma::Batch batch{client_.connection_};
    batch.compare_and_swap(entry_.word(), word_.bits(), next.bits(), found);
    if (next.is_free()) batch.read(entry_.queue(), mutable_bytes_of(line_));
    batch.wait();
    const bool won = found == word_.bits();
    word_ = won ? next : LockWord{found};
    return won;
  }

  LockClient& client_;
  LockRequest& request_;
  LockEntry entry_;
  LockWord word_;
  LockEntry::Queue line_;
  bool is_lost_ = false;
};

LockClient::LockClient(rdma::Connection& connection, const LockOptions& options)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      lease_{options.lease},
      directory_{connection, options},
      queues_{connection, lease_} {
  // A crash of the memory node loses the lock words, but a holder from before the crash may not
  // have noticed. Wait until its lease has ended, or the lock could have two holders.
  if (const Duration since = connection.membership().since_crash; since < lease_)
    sleep_for(lease_ - since);
}

std::shared_ptr<LockRequest> LockClient::acquire(std::string_view name, bool shared,
                                                 std::optional<Time> deadline) {
  static constexpr sched::WaitKind kLock{"a lock on the memory node", sched::Reach::kWorld};
  scheduler_.check_may_park();
  const Time start = scheduler_.now();
  auto request = std::make_shared<LockRequest>();
  request->name_hash = directory_.hash_of_name(name);
  request->connection = &connection_;
  request->shared = shared;
  request->queues = deadline.has_value();
  request->home.check("a Lease");
  request->agent =
      &scheduler_.spawn(agents_, {sched::Role::kService}, [this, request] { serve(*request); });
  try {
    request->news.wait(kLock, deadline.value_or(sched::kNever));
  } catch (const Cancelled&) {
    request->drop();
    throw;
  }
  if (request->token != 0) {
    waits_.record(static_cast<std::uint64_t>((scheduler_.now() - start).count()));
    return request;
  }
  if (request->failure) std::rethrow_exception(request->failure);
  request->drop();
  return nullptr;
}

void LockClient::serve(LockRequest& request) {
  set_fiber_name("lock agent");
  try {
    Agent{*this, request}.run();
  } catch (const std::exception&) {
    request.failure = std::current_exception();
  }
  request.valid_until = {};
  request.agent = nullptr;
  request.news.wake_all();
}

bool LockClient::is_abandoned(const LockEntry& entry, LockWord word) {
  constexpr std::size_t kMostObservations = std::size_t{1} << 20;
  if (observations_.size() == kMostObservations) observations_.clear();
  const Time now = scheduler_.now();
  Observation& observation = observations_.try_emplace(entry.start.offset, word, now).first->second;
  if (observation.word != word) observation = {word, now};
  return now - observation.since >= lease_;
}

void LockClient::stop() noexcept {
  stopping_ = true;
  for (sched::FiberState* agent = agents_.first; agent != nullptr; agent = agent->next_sibling) {
    scheduler_.unpark(*agent);
  }
  scheduler_.wait_for(agents_);
}

void LockClient::report(runtime::Metrics& metrics) const {
  metrics.latencies({"pippin_lock_wait_seconds", "Time until a lock was taken."}, waits_);
  metrics.gauge({"pippin_lock_waiters", "Fibers that wait in the queue of a lock."},
                queues_.waiting());
  metrics.counter({"pippin_lock_takeovers_total", "Locks taken from holders that were silent."},
                  counters_.takeovers);
  metrics.counter({"pippin_lock_lost_leases_total", "Leases that could not be renewed in time."},
                  counters_.lost_leases);
}

}  // namespace pippin::kv
