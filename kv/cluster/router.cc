#include "kv/cluster/router.h"

#include "kv/cluster/claims.h"
#include "kv/cluster/look.h"
#include "kv/cluster/merged_walk.h"

namespace pippin::kv::cluster {
namespace {

using Pass = Routes::Pass;

Options options_for_replicas(Options options, const StoreEntry& store) {
  options.create = true;
  options.index = store.index;
  options.keys = store.keys;
  options.evict = store.evicts;
  return options;
}

bool is_lost_connection(const Error& error) {
  return error.code() == Errc::kConnectionLost || error.code() == Errc::kOutcomeUnknown;
}

/// Whether a reader must settle a record that is not. What a sole copy got as a follower is older
/// than the epoch, so its mender will give it to the learners; and they may be full.
bool is_owed(const Pass& pass, const Key& key, const Look& look) {
  const Partition& partition = pass.map().partitions[pass.map().partition_of(key)];
  return partition.copies.size() > 1 ||
         (!partition.learners.empty() && !look.record().header().is_copy());
}

}  // namespace

Router::Router(runtime::Core& core, const std::shared_ptr<Feed>& feed, const Options& options,
               std::unique_ptr<Agreement> agreement)
    : Share{core, options},
      store_{*feed->latest()->store(options.name)},
      routes_{core, feed, options_for_replicas(options, store_)} {
  hash_seed_ = replica_seed(store_.name, routes_.map().id);
  if (!agreement) return;
  scheduler_
      .spawn(watcher_, {sched::Role::kService},
             [feed, own = std::move(agreement)] { feed->follow(*own); })
      .set_name("cluster watcher");
}

void Router::await_first_tries() {
  const auto is_untried = [](const Peer* peer) {
    return peer->client() == nullptr && !peer->failure();
  };
  while (std::ranges::any_of(routes_.peers(), is_untried))
    sleep_for(std::chrono::microseconds{200});
  for (const Peer* const peer : routes_.peers()) {
    try {
      if (peer->client() == nullptr) std::rethrow_exception(peer->failure());
    } catch (const Error& error) {
      const bool may_pass = error.code() == Errc::kUnavailable || error.code() == Errc::kTimedOut;
      if (!may_pass && !is_lost_connection(error)) throw;
    }
  }
}

template <class Enter, class Work>
void Router::repeat(Enter enter, Work work) {
  Routes::Patience patience;
  for (std::string complaint = "a lease has lapsed";;) {
    try {
      const Pass pass = enter(patience);
      if (work(pass)) return;
    } catch (const Error& error) {
      if (!is_lost_connection(error)) throw;
      complaint = error.what();
    }
    routes_.wait_a_moment(patience, [&] { return complaint; });
  }
}

template <class Work>
void Router::on_partition(const Key& key, Work work) {
  const std::size_t number = routes_.map().partition_of(key);
  repeat([&](Routes::Patience& patience) { return routes_.to_partition(number, patience); }, work);
}

template <class Work>
void Router::on_all(Work work) {
  repeat([&](Routes::Patience& patience) { return routes_.to_all(patience); },
         [&](const Pass& pass) {
           work(pass);
           return pass.is_still_good();
         });
}

void Router::inspect(const Key& key, FunctionRef<void(const Look&)> take) {
  scheduler_.yield_if_due();
  std::exception_ptr failure;
  on_partition(key, [&](const Pass& pass) {
    Client& primary = *pass.clients().front();
    primary.count_calls(Operation::kGet, 1);
    primary.note_use(key, 0);
    Look look{primary, key};
    for (bool is_answer = false; !is_answer;) {
      look.take(Part::kWhole);
      look.let_go();
      is_answer = !look.has_slot() || (look.is_live() && !look.has_expired());
      const bool is_unsettled = look.has_slot() && !look.is_settled() && is_owed(pass, key, look);
      if (!is_answer || is_unsettled) settler_.settle(key, pass.clients());
    }
    if (!pass.is_still_good()) return false;
    try {
      take(look);
    } catch (const Error&) {
      failure = std::current_exception();  // It is no failure of the cluster, whatever its code.
    }
    return true;
  });
  if (failure) std::rethrow_exception(failure);
}

void Router::look(std::string_view text, FunctionRef<void(const Holding&)> take) {
  check_key_size(text.size());
  const Key key = key_of(text);
  bool is_claimed = false;
  inspect(key, [&](const Look& look) {
    is_claimed = look.word().is_claim();
    if (!is_claimed) take(look.has_slot() ? Holding::of(look.record()) : Holding{});
  });
  if (!is_claimed) return;
  const Locker::Seen seen = find_past_claims(*this, key, Locker::Manner::kWait).value();
  take({seen.version != kAbsent, seen.value, seen.expiry, seen.version});
}

Router::Stored Router::peek(const Key& key) {
  Stored stored;
  inspect(key, [&](const Look& look) {
    if (!look.has_slot()) return;
    stored = {{look.version(), std::string{look.record().value()}, look.record().expiry()},
              look.word().is_claim()};
  });
  return stored;
}

void Router::settle(const Key& key) {
  on_partition(key, [&](const Pass& pass) {
    settler_.settle(key, pass.clients());
    return pass.is_still_good();
  });
}

void Router::change(const Key& key, std::size_t bytes, bool may_bury,
                    FunctionRef<bool(Client&)> act) {
  std::optional<std::uint32_t> committed_in;
  std::string doubt;
  const auto try_once = [&](const Pass& pass) {
    const std::span<const Client::Use> replicas = pass.clients();
    const std::uint32_t term = pass.map().partitions[pass.map().partition_of(key)].term;
    if (committed_in.value_or(term) != term) {
      doubt = "its memory node was lost before the other copies had it";
      return true;
    }
    if (!committed_in) {
      // What the primary has taken and a follower cannot, nobody could read.
      for (const Client::Use& follower : replicas.subspan(bytes != 0 ? 1 : replicas.size()))
        Reservation{follower->heap()}.allocate(SizeClass::holding(bytes));
      try {
        if (act(*replicas.front())) committed_in = term;
      } catch (const Error& error) {
        if (error.code() != Errc::kOutcomeUnknown) throw;
        doubt = error.what();
        return true;
      }
    }
    if (replicas.size() > 1 || may_bury) settler_.settle(key, replicas);
    return pass.is_still_good();
  };
  try {
    on_partition(key, try_once);
  } catch (const Error& error) {
    if (!committed_in) throw;
    doubt = error.what();
  } catch (const Cancelled&) {
    if (!committed_in || scheduler_.is_stopping()) throw;
    doubt = "it was cancelled while the cluster did not serve";
  }
  if (doubt.empty()) return;
  fail(Errc::kOutcomeUnknown, "a write to the key {} may or may not have taken effect: {}",
       quote(key.text), doubt);
}

bool Router::perform(Write& write) {
  const auto act = [&](Client& primary) {
    write.answered = write.result = false;
    write.failure = nullptr;
    primary.answer(write);
    if (write.failure && primary.connection().has_failed())
      fail(Errc::kOutcomeUnknown, "its memory node was lost in mid-commit");
    return write.result;
  };
  const bool erases = write.operation == Operation::kErase;
  const std::size_t bytes = erases ? 0 : record_size(write.key.text.size(), write.value.size());
  for (bool is_done = false; !is_done;) {
    try {
      change(write.key, bytes, erases || write.revise != nullptr, act);
      is_done = true;
    } catch (const Obstacle&) {
      // It is cleared away below, with no exception in flight.
    }
    if (!is_done) find_past_claims(*this, write.key, Locker::Manner::kWait);
  }
  if (write.failure) std::rethrow_exception(write.failure);
  return write.result;
}

bool Router::swap(const Key& key, std::uint64_t version, const RecordContents* contents) {
  bool is_swapped = false;
  const std::size_t bytes = contents != nullptr ? contents->size() : 0;
  change(key, bytes, contents == nullptr, [&](Client& primary) {
    primary.note_use(key, bytes);
    for (Look look{primary, key}; !is_swapped; look.do_chores()) {
      look.take(Part::kHeader);
      if (look.version() != version || look.word().is_buried() || look.has_expired()) break;
      is_swapped = contents != nullptr ? look.put(*contents) : look.bury();
      look.let_go();
    }
    return is_swapped;
  });
  return is_swapped;
}

void Router::fill(Page& page, std::size_t wanted) {
  Position next;
  on_all([&](const Pass& pass) { next = read_merged_page(pass, page, wanted); });
  page.position = std::move(next);
}

std::size_t Router::count(Page& page) {
  fill(page, SIZE_MAX);
  return static_cast<std::size_t>(
      std::ranges::count_if(page.entries, [&](const Page::Entry& entry) {
        bool is_present = entry.outline.has_value();
        if (!is_present)
          look(entry.key, [&](const Holding& found) { is_present = found.is_present; });
        return is_present;
      }));
}

// It takes long, and has no need of a map that stays.
void Router::collect_all() {
  std::vector<Client::Use> clients;
  for (const Peer* const peer : routes_.peers()) clients.emplace_back(peer->client());
  for (const Client::Use& client : clients) {
    if (client) client->collect_all();
  }
}

std::uint64_t Router::used_memory() {
  std::uint64_t sum = 0;
  on_all([&](const Pass& pass) {
    sum = 0;
    for (const Client::Use& client : pass.clients()) sum += client->used_memory();
  });
  return sum;
}

std::unique_ptr<Locker> Router::open_locker(std::chrono::milliseconds patience) {
  return open_claim_locker(*this, patience);
}

Description Router::describe() const {
  const IndexKind& index = IndexKind::named(store_.index);
  Description whole{.fabric = {},
                    .index = store_.index,
                    .sync = {},
                    .integer_keys = index.integer_keys,
                    .ordered = index.is_ordered,
                    .evicts = store_.evicts,
                    .keys = store_.keys};
  for (const Peer* const peer : routes_.peers()) {
    if (peer->client() == nullptr) continue;
    const rdma::Connection& connection = peer->client()->connection();
    whole.simulated = connection.traits().simulated;
    whole.native_masked_cas = connection.traits().native_masked_swap;
    whole.memory += connection.membership().region_size /
                    std::min<std::size_t>(routes_.map().copies, routes_.peers().size());
  }
  return whole;
}

Statistics Router::statistics() const {
  Statistics sum = counters_;
  return sum += routes_.statistics();
}

void Router::stop() noexcept {
  routes_.close();
  errands().finish();
  scheduler_.cancel(watcher_);
  scheduler_.wait_for(watcher_);
  routes_.stop();
}

void Router::report(runtime::Metrics& metrics) const {
  Share::report(metrics);
  routes_.report(metrics);
  settler_.report(metrics);
}

}  // namespace pippin::kv::cluster
