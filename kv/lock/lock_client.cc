#include "kv/lock/lock_client.h"

#include "base/fail.h"
#include "rdma/batch.h"
#include "runtime/backoff.h"

namespace pippin::kv {

/// Carries out one lock request: acquires the lock, renews the lease, and releases the lock.
class LockClient::Agent {
 public:
  Agent(LockClient& client, LockRequest& request) : client_{client}, request_{request} {}

  void run() {
    constexpr unsigned kMostDoublings = 7;
    for (unsigned tries = 1; find_and_enter(tries); ++tries)
      runtime::back_off(client_.connection_.core(), tries, kMostDoublings);
    if (request_.token == 0) return;
    if (request_.shared) place_.reset();
    keep_lease();
    leave();
  }

 private:
  bool is_wanted() const { return !request_.dropped && !client_.stopping_; }

  /// Returns whether the name must be looked up again.
  bool find_and_enter(unsigned tries) {
    const LockDirectory::Window window = client_.directory_.read_window(request_.name_hash);
    const auto own = std::ranges::find(
        window, request_.name_hash, [](const LockEntry& entry) { return entry.seen.name.hash(); });
    if (own == window.end()) return is_wanted() && !claim_any_of(window);

    full_since_ = sched::kNever;
    entry_ = *own;
    is_misplaced_ = false;
    if (enter_at_once()) return false;
    if (request_.queues && is_wanted() && !is_misplaced_) enter_from_queue();
    if (request_.token != 0) return false;
    place_.reset();
    // A claim is brief, and does not mean that anybody wants this name.
    constexpr unsigned kMostLooksAtAClaim = 16;
    return is_wanted() && (is_misplaced_ || (word_.is_claimed() && tries < kMostLooksAtAClaim));
  }

  /// For a name that has no entry. Returns whether the request holds the lock.
  bool claim_any_of(const LockDirectory::Window& window) {
    const auto abandoned = [&] {
      const LockEntry* found = nullptr;
      for (const LockEntry& entry : window) {
        if (client_.is_abandoned(entry, entry.seen.word)) found = &entry;
      }
      return found;
    };
    const LockEntry* chosen = client_.directory_.choose_idle(window);
    if (chosen == nullptr) chosen = abandoned();
    if (chosen == nullptr) {
      await_idle_entry();
      return false;
    }
    full_since_ = sched::kNever;
    entry_ = *chosen;
    return claim() && empty_dead_queue();
  }

  /// The holders of a full window may be dead, which takes a lease to find out.
  void await_idle_entry() {
    const Time now = client_.scheduler_.now();
    full_since_ = std::min(full_since_, now);
    if (!request_.queues || now - full_since_ > client_.lease_) client_.directory_.refuse_name();
    client_.scheduler_.park_until(now + client_.lease_ / LockQueues::kLooksPerLease);
  }

  bool enter_at_once() {
    while (entry_.seen.queue.counter.length() == 0 && word_.admits(request_.shared) &&
           is_wanted() && !is_misplaced_) {
      if (try_enter()) return true;
      if (request_.queues) return false;
    }
    return !request_.queues && !is_misplaced_ && client_.is_abandoned(entry_, word_) &&
           try_enter() && empty_dead_queue();
  }

  /// Empties a queue that would keep later callers off the fast path, and returns true. The word
  /// had not changed for a whole lease, so any live waiter would have acquired the lock by then.
  bool empty_dead_queue() {
    if (const QueueCounter counter = entry_.seen.queue.counter; counter.length() != 0) {
      rdma::compare_and_swap(client_.connection_, entry_.counter(), counter.bits(),
                             counter.emptied().bits());
    }
    return true;
  }

  void enter_from_queue() {
    LockQueues::Place& place = place_.emplace(client_.queues_, entry_, request_.shared);
    bool has_checked_name = false;
    const auto before_probe = [&](bool is_silent) {
      // If the entry loses the name after one check, only waiters of the same name are in front.
      if (std::exchange(has_checked_name, true) && !is_silent) return;
      rdma::read(client_.connection_, entry_.start, mutable_bytes_of(entry_.seen));
      check_name();
      // A silent predecessor may have died while it held the lock, so its lease is timed from now.
      client_.is_abandoned(entry_, word_);
    };
    place.wait_for_turn([this] { return request_.dropped || is_misplaced_; }, client_.stopping_,
                        before_probe);
    if (is_misplaced_ || place.has_stepped_out() || accept_hand_over()) return;

    for (watch(); is_wanted() && !is_misplaced_ && !accept_hand_over();) {
      if (word_.admits(request_.shared)) {
        if (try_enter()) return;
      } else if (client_.is_abandoned(entry_, word_)) {
        if (try_enter()) return;
        watch();
      } else if (const std::optional<LockWord> news = place.await_news()) {
        word_ = *news;
      } else {
        watch();
      }
    }
  }

  void watch() {
    place_->watch();
    check_name();
  }

  void check_name() { is_misplaced_ |= entry_.seen.name.hash() != request_.name_hash; }

  /// Enters if the lock was handed over. A lease that is half over is renewed first, which also
  /// proves that nobody has taken the lock over meanwhile.
  bool accept_hand_over() {
    const std::optional<LockQueues::Hold> hold = is_wanted() ? place_->take_hold() : std::nullopt;
    if (!hold) return false;
    word_ = hold->word;
    const Time now = client_.scheduler_.now();
    const bool is_fresh = hold->valid_until > now + client_.lease_ / 2;
    if (!is_fresh && !change_to(word_.renewed())) return false;
    enter(hold->stamp, is_fresh ? hold->valid_until : end_of_lease(now));
    return true;
  }

  void enter(std::uint64_t stamp, Time valid_until) {
    client_.observations_.erase(entry_.start.offset);
    stamp_ = stamp;
    request_.valid_until = valid_until;
    request_.token = client_.authority_.first_token + stamp;
    request_.news.wake_all();
  }

  /// If the lock does not admit the request, this is a takeover: the holders lose the lock.
  bool try_enter() {
    if (!word_.admits(request_.shared)) return claim();
    check_not_worn_out(word_);
    const sched::PriorityBoost priority_boost{client_.scheduler_};
    const Time valid_until = end_of_lease(client_.scheduler_.now());
    if (!change_to(word_.entered(request_.shared), /*reads_name=*/true)) return false;
    // The name proves something only if it was read while the lock was held.
    is_misplaced_ |= client_.scheduler_.now() >= valid_until;
    if (is_misplaced_) {
      release(valid_until);
      is_lost_ = false;
      return false;
    }
    enter(word_.stamp(), valid_until);
    return true;
  }

  /// Takes the entry for the request's name, whatever name it has, and enters.
  bool claim() {
    const sched::PriorityBoost priority_boost{client_.scheduler_};
    const bool takes_over = !word_.is_free();
    check_not_worn_out(word_);
    const std::optional<std::uint64_t> highest_stamp = client_.directory_.claim(
        entry_, request_.name_hash, [this] { client_.queues_.free_unwanted(entry_, word_); });
    if (!highest_stamp) return false;
    const Time sent = client_.scheduler_.now();
    if (!change_to(LockWord::free_at(*highest_stamp).entered(request_.shared))) return false;
    // Readers that have found the entry claimed may be waiting at the head of the queue.
    if (request_.shared && !place_) {
      rdma::read(client_.connection_, entry_.queue(), mutable_bytes_of(queue_seen_));
      tell_freed();
    }
    client_.counters_.takeovers += takes_over ? 1 : 0;
    enter(word_.stamp(), end_of_lease(sent));
    return true;
  }

  static void check_not_worn_out(LockWord word) {
    if (word.is_worn_out())
      fail(Errc::kFull, "a lock has used up its 2^48 fencing tokens; use another table");
  }

  void tell_freed() { client_.queues_.tell_freed(entry_, queue_seen_, word_); }

  // A writer keeps its place in the queue for a while, so that it can hand the lock over. After
  // that its successor becomes the head, and so notices if this client dies.
  void keep_lease() {
    constexpr int kRenewalsPerLease = 4;
    const sched::PriorityBoost priority_boost{client_.scheduler_};
    const Time leaves_queue = client_.scheduler_.now() +
                              std::min<Duration>(client_.lease_ / 16, std::chrono::milliseconds{1});
    while (is_wanted() && request_.is_valid()) {
      const Time due = request_.valid_until - client_.lease_ + client_.lease_ / kRenewalsPerLease;
      if (client_.scheduler_.park_until(place_ ? std::min(due, leaves_queue) : due) !=
          sched::Woken::kByDeadline)
        continue;
      const Time sent = client_.scheduler_.now();
      if (place_ && leaves_queue < due) {
        place_.reset();
      } else if (change_as_holder(&LockWord::renewed) && request_.is_valid()) {
        request_.valid_until = end_of_lease(sent);
      }
    }
    client_.counters_.lost_leases += is_wanted() ? 1 : 0;
  }

  void leave() {
    const Time lease_end = std::exchange(request_.valid_until, {});
    if (place_ && try_to_hand_over(lease_end)) return;
    release(lease_end);
  }

  void release(Time lease_end) {
    if (change_as_holder(&LockWord::left, lease_end) && word_.is_free()) tell_freed();
  }

  bool try_to_hand_over(Time lease_end) {
    // Few enough that the stamp rises by less than one a nanosecond: see `Membership::first_token`.
    constexpr std::uint64_t kStampsAtOnce = 64;
    if (is_lost_ || word_.is_worn_out() || !place_->can_hand_over()) return false;
    if (stamp_ == word_.stamp()) {
      lease_end = end_of_lease(client_.scheduler_.now());
      is_lost_ = !change_to(word_.reserving(kStampsAtOnce));
      if (is_lost_ || !place_->can_hand_over()) return false;
    }
    place_->hand_over({word_, stamp_ + 1, lease_end});
    ++client_.counters_.hand_overs;
    return true;
  }

  /// For a change of the word that was sent at this time.
  Time end_of_lease(Time sent) const { return LockQueues::end_of_lease(sent, client_.lease_); }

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
  bool change_to(LockWord next, bool reads_name = false) {
    std::uint64_t found = 0;
    rdma::Batch batch{client_.connection_};
    batch.compare_and_swap(entry_.word(), word_.bits(), next.bits(), found);
    if (next.is_free()) batch.read(entry_.queue(), mutable_bytes_of(queue_seen_));
    if (reads_name) batch.read(entry_.name(), mutable_bytes_of(entry_.seen.name));
    batch.wait();
    if (reads_name) check_name();
    const bool won = found == word_.bits();
    word_ = won ? next : LockWord{found};
    return won;
  }

  LockClient& client_;
  LockRequest& request_;
  LockEntry entry_;
  LockWord& word_ = entry_.seen.word;
  LockEntry::Queue queue_seen_;
  std::uint64_t stamp_ = 0;  // Of the fencing token.
  bool is_lost_ = false;
  bool is_misplaced_ = false;  // The entry has turned out to belong to another name.
  Time full_since_ = sched::kNever;
  std::optional<LockQueues::Place> place_;
};

LockClient::LockClient(rdma::Connection& connection, const LockOptions& options,
                       const Authority& authority)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      lease_{options.lease},
      authority_{authority},
      directory_{connection, options},
      queues_{connection, lease_} {}

std::shared_ptr<LockRequest> LockClient::acquire(std::string_view name, bool shared,
                                                 std::optional<Time> deadline) {
  static constexpr sched::WaitKind kLock{"a lock on the memory node", sched::Reach::kWorld};
  scheduler_.check_may_park();
  const Time start = scheduler_.now();
  auto request = std::make_shared<LockRequest>();
  request->name_hash = directory_.hash_of_name(name);
  request->connection = &connection_;
  request->trusted_until = authority_.trusted_until;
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
  queues_.stop();
}

void LockClient::report(runtime::Metrics& metrics) const {
  metrics.latencies({"pippin_lock_wait_seconds", "Time until a lock was taken."}, waits_);
  metrics.gauge({"pippin_lock_waiters", "Fibers that wait in the queue of a lock."},
                queues_.waiting());
  metrics.counter({"pippin_lock_hand_overs_total", "Locks passed to a waiter by one message."},
                  counters_.hand_overs);
  metrics.counter({"pippin_lock_takeovers_total", "Locks taken from holders that were silent."},
                  counters_.takeovers);
  metrics.counter({"pippin_lock_lost_leases_total", "Leases that could not be renewed in time."},
                  counters_.lost_leases);
}

}  // namespace pippin::kv
