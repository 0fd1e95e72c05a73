#include "fs/agent/log_ingester.h"

#include "base/scope_guard.h"
#include "rdma/open/fabrics.h"
#include "rdma/shm/fabric.h"
#include "runtime/log.h"
#include "runtime/simulation.h"

namespace pippin::fs {
namespace {

using namespace std::chrono_literals;

/// For fewer bytes, handing the work to another thread costs more time than it saves.
constexpr std::size_t kWorthOffloading = 64 * kKiB;

void work_on(std::size_t size, FunctionRef<void()> work) {
  size >= kWorthOffloading ? runtime::offload(work) : work();
}

rdma::Connection& connect_to_log(const std::string& text, const rdma::Options& options) {
  runtime::Core& core = runtime::Core::here();
  const Url url = rdma::parse_fabric_url(text);
  return core.start<rdma::Connection>(core,
                                      url.scheme == "shm"
                                          ? rdma::shm::open_lasting_fabric(url, options)
                                          : rdma::open_fabric(url, options, 0),
                                      options);
}

}  // namespace

LogIngester::LogIngester(Dependencies& shared, const Join& join, const rdma::Options& fabric)
    : shared_{shared}, log_{&connect_to_log(join.log_url, fabric)} {
  const std::uint64_t format =
      rdma::read_word(*log_, {LogHeader::kOffset + offsetof(LogHeader, format)});
  capacity_ = rdma::read_word(*log_, {LogHeader::kOffset + offsetof(LogHeader, capacity)});
  if (join.version != kProtocolVersion || format != LogHeader::kMagicAndVersion || capacity_ == 0 ||
      capacity_ % kChunkSize != 0)
    fail(Errc::kIncompatible,
         "the client and its agent are of different releases; run the same on both");
  session_ = shared.head.admit(join.credentials);
}

std::vector<runtime::Pipeline<LogIngester::Chunk>::Stage> LogIngester::stages() {
  const auto submit = [this](Chunk& chunk) {
    shared_.head.publish(session_, chunk.segment, chunk.payload);
  };
  return {{"fetch", [this](Chunk& chunk) { fetch(chunk); }, 4},
          {"verify", verify, 4},
          {"coalesce", [this](Chunk& chunk) { coalesce(chunk); }, 4},
          {"compress", [this](Chunk& chunk) { compress(chunk); }, 4},
          {"submit", submit, shared_.chunks_in_flight},
          {"acknowledge", [this](Chunk& chunk) { acknowledge(chunk); }}};
}

void LogIngester::fetch(Chunk& chunk) {
  chunk.buffer = std::make_unique<rdma::Buffer>(log_->buffers());
  rdma::read(*log_, {LogHeader::kRingOffset + chunk.segment.start % capacity_},
             chunk.buffer->prepare(chunk.size()));
  shared_.fetched_bytes += chunk.size();
}

void LogIngester::verify(Chunk& chunk) {
  work_on(chunk.size(), [&] {
    chunk.entries = parse_log(as_text({chunk.buffer->data(), chunk.size()}), chunk.segment.start);
  });
}

void LogIngester::coalesce(Chunk& chunk) {
  std::size_t written = 0;
  work_on(chunk.size(), [&] {
    std::vector<Entry> entries;
    entries.reserve(chunk.entries.size());
    for (const auto& [entry, data] : chunk.entries) {
      entries.push_back(entry);
      written += data.size();
    }
    chunk.segment.entries = as_text(rpc::encode(entries));
    chunk.payload = std::make_shared<Payload>(Payload::coalesce(chunk.entries));
  });
  shared_.coalesced_bytes += written - chunk.payload->size();
  chunk.buffer.reset();
}

void LogIngester::compress(Chunk& chunk) {
  constexpr unsigned kChunksAfterAMiss = 15;
  if (shared_.head.is_alone() || chunk.payload->size() <= kBlockSize) return;
  if (chunks_unpacked_ != 0) return void(--chunks_unpacked_);
  bool has_paid = false;
  work_on(chunk.payload->size(), [&] { has_paid = chunk.payload->pack(); });
  if (!has_paid) chunks_unpacked_ = kChunksAfterAMiss;
}

void LogIngester::acknowledge(Chunk& chunk) {
  try {
    rdma::Batch batch{*log_};
    batch.write({LogHeader::kOffset + offsetof(LogHeader, published)}, bytes_of(chunk.segment.end));
    batch.wait_until_visible();
  } catch (const Error&) {
    // The client has gone. The chunks that were already fetched must still be published.
  }
  published_ = chunk.segment.end;
  waiting_.wake_all();
  cutter_.wake_one();
}

bool LogIngester::cut_chunks() {
  constexpr Duration kLongestLinger = 100ms;
  const std::uint64_t before = head_;
  head_ = rdma::read_word(*log_, {LogHeader::kOffset + offsetof(LogHeader, head)});
  if (head_ < before || head_ - cut_ > capacity_)
    fail(Errc::kCorrupt, "the head of the client's log is damaged");
  if (cut_ == before) last_cut_ = Clock::now();
  while (cut_ != head_ && pipeline_.size() < shared_.chunks_in_flight) {
    const std::uint64_t boundary = round_down(cut_, kChunkSize) + kChunkSize;
    // A partial chunk waits a while for more entries, which it may be coalesced with.
    if (head_ < boundary && cut_ >= demanded_ && Clock::now() < last_cut_ + kLongestLinger) break;
    const std::uint64_t start = std::exchange(cut_, std::min(head_, boundary));
    pipeline_.push({{start, cut_, {}}});
    last_cut_ = Clock::now();
  }
  return head_ != before;
}

void LogIngester::follow_log() {
  constexpr Duration kShortestRest = 500us;
  constexpr Duration kLongestRest = 50ms;
  std::optional<std::uint64_t> last;  // The final head of the log, once the session is ending.
  for (Duration rest = kShortestRest; published_ < last.value_or(UINT64_MAX);) {
    if (const std::exception_ptr failure = pipeline_.failure()) std::rethrow_exception(failure);
    const std::tuple seen{demanded_, published_, why_ending_.has_value()};
    rest = cut_chunks() ? kShortestRest : std::min(2 * rest, kLongestRest);
    if (std::get<bool>(seen) && !last) last = head_;
    if (seen != std::tuple{demanded_, published_, why_ending_.has_value()} ||
        published_ >= last.value_or(UINT64_MAX))
      continue;
    cutter_.wait_cancellably(Clock::now() + rest);
    yield();  // Lets the chunk that was just acknowledged leave the pipeline.
  }
}

// A silent client may just be computing, so it keeps its session until another client needs one of
// its leases.
void LogIngester::guard() try {
  const auto is_silent = [this] { return watches_ == 0 && Clock::now() > promised_until_; };
  for (;; sleep_for(std::min<Duration>(shared_.head.lease() / 16, 100ms))) {
    log_->check_node();
    if (is_silent() && !shared_.head.watch({session_}).leases.empty() && is_silent())
      return end("it was silent for a lease while another client waited for it");
  }
} catch (const Error& error) {
  end(error.what());
}

void LogIngester::run() {
  {
    FiberGroup guardian{OnFailure::kStopRuntime};
    try {
      guardian.spawn([this] { guard(); });
      follow_log();
    } catch (const Error& error) {
      failure_ = std::current_exception();
      end(error.what());
      if (runtime::Simulation::of_thread() == nullptr)
        runtime::log("dropped the rest of a client's log: {}", error.what());
    }
    guardian.cancel();
  }
  try {
    pipeline_.await(pipeline_.last());
  } catch (const Error&) {
    // The same failure was handled above.
  }
  try {
    // Until its leases expire, a live client may answer reads from its cache. Ending the session
    // earlier would let those reads be stale.
    while (Clock::now() < promised_until_ && !is_client_gone()) sleep_for(1ms);
    shared_.head.dismiss(session_);
  } catch (const Error&) {
    // The head will end the session itself, once it notices the silence.
  }
  has_ended_ = true;
  waiting_.wake_all();
}

bool LogIngester::is_client_gone() const try {
  if (log_->traits().outlasts_node) log_->check_node();
  return has_left_;
} catch (const Error&) {
  return true;
}

void LogIngester::end(std::string why) {
  if (!why_ending_) why_ending_ = std::move(why);
  demanded_ = UINT64_MAX;
  cutter_.wake_one();
  waiting_.wake_all();
}

void LogIngester::end_session() {
  has_left_ = true;
  end("it has left");
  while (!has_ended_) waiting_.wait_cancellably();
  if (failure_) std::rethrow_exception(failure_);
}

void LogIngester::check() const {
  if (why_ending_) fail(Errc::kNotFound, "its session has been ended: {}", *why_ending_);
}

void LogIngester::flush(std::uint64_t position) {
  demanded_ = std::max(demanded_, position);
  for (cutter_.wake_one(); published_ < position; waiting_.wait_cancellably()) {
    if (failure_ || has_ended_) check();
  }
}

Recalls LogIngester::watch(const Watch& watch) {
  check();
  const Time asked = Clock::now();
  ++watches_;
  const ScopeGuard count_down{[this] { --watches_; }};
  Recalls recalls = shared_.head.watch(watch);
  check();
  if (!watch.renews) return recalls;
  promised_until_ = asked + shared_.head.lease();
  // A margin, since the client's clock may run slower.
  recalls.valid_ns = (shared_.head.lease() * 15 / 16).count();
  return recalls;
}

}  // namespace pippin::fs
