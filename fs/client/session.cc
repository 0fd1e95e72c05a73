#include "fs/client/session.h"

#include <pippin/size.h>

#include "rdma/open/fabrics.h"
#include "rdma/open/node_server.h"

namespace pippin::fs {
namespace {

using namespace std::chrono_literals;

std::string place_for_log(const Url& agent, const Options& options) {
  if (!options.listen.empty()) return options.listen;
  if (agent.scheme == "shm" || agent.scheme == "sim")
    return fmt::format("{}://log-{:016x}", agent.scheme, random_word());
  const HostPort place = agent.host_and_port();
  if (net::resolve(place).front().is_loopback())
    return Url{agent.scheme, HostPort{place.host, 0}.to_string()}.to_string();
  fail(Errc::kInvalidArgument,
       "an agent on another host must be told where to fetch the log; give --listen "
       "(Options::listen) {}://THIS_HOST:0",
       agent.scheme);
}

}  // namespace

// Delegates to another constructor so that the destructor runs if this body throws.
Session::Session(std::string_view url, const Options& options, const Credentials& credentials,
                 OnRecall on_recall)
    : Session{std::move(on_recall)} {
  if (options.log_size < kSmallestLog || options.log_size > 4 * kGiB) {
    fail(Errc::kInvalidArgument,
         "a log cannot have {}; give --log-size (Options::log_size) from 4 MiB to 4 GiB",
         format_size(options.log_size));
  }
  const Url place = rdma::parse_fabric_url(url);
  try {
    agent_ = rpc::Client::connect(
        url, {.call_timeout = 24h, .reconnect_timeout = 0ms, .fabric = options.fabric});
  } catch (const Error& error) {
    if (error.code() != Errc::kUnavailable) throw;
    fail(Errc::kUnavailable,
         "no agent answers: {}; start one with: pippin fs agent --listen {} --data-dir DIR",
         error.what(), place.to_string());
  }
  joined_ = *agent_->call(kJoin, {kProtocolVersion, credentials, serve_log(place, options)}, 2min);
  if (place.scheme == "shm") map_shared_area();
  in_background([this] { watch(); });
}

Session::~Session() {
  lose("it is closed");
  for (sched::FiberSet* const address_family : {&helpers_, &log_node_}) {
    scheduler_.cancel(*address_family);
    scheduler_.wait_for(*address_family);
  }
}

std::string Session::serve_log(const Url& agent, const Options& options) {
  const std::uint64_t capacity = round_down(options.log_size, kChunkSize);
  const rdma::NodeOptions node{
      .url = place_for_log(agent, options),
      .memory = LogWriter::region_size(capacity),
      .fabric = options.fabric,
      .is_plain = true,
      .on_region = [this, capacity](MutableBytes region) { log_.emplace(region, capacity); }};
  if (agent.scheme == "sim") {
    const auto fabric =
        rdma::open_fabric(rdma::parse_fabric_url(node.url), node.fabric, node.memory);
    node.on_region(dynamic_cast<rdma::sim::MemoryNode&>(*fabric).region());
    return node.url;
  }
  const auto url = std::make_shared<std::string>();
  scheduler_.spawn(log_node_, {sched::Role::kService}, [this, node, url] {
    set_fiber_name("file system log");
    try {
      rdma::serve_memory_node(node, [&](const std::string& served) {
        *url = served;
        waiting_.wake_all();
      });
    } catch (const Error& error) {
      lose(error.what());
    }
  });
  while (url->empty()) wait();
  return *url;
}

// If the file cannot be opened, as in another mount namespace, blocks are read by RPC instead.
void Session::map_shared_area() {
  const FileDescriptor file{::open(joined_.blocks_path.c_str(), O_RDONLY | O_CLOEXEC)};
  const std::uint64_t size = std::uint64_t{joined_.blocks} * kBlockSize;
  if (file && ::lseek(file.get(), 0, SEEK_END) >= static_cast<off_t>(size))
    shared_area_ = Mapping::of_file(file.get(), size, Mapping::Access::kRead);
}

void Session::watch() {
  const Duration lease = std::chrono::milliseconds{joined_.lease_ms};
  for (;;) {
    const Time asked = scheduler_.now();
    const bool renews = valid_until_ < asked + lease * 3 / 4;
    const Recalls news =
        call(kWatch, Watch{id(), renews}, std::min<Duration>((kLeasesToWait + 2) * lease, 24h));
    if (renews) valid_until_ = asked + Duration{news.valid_ns};
    waiting_.wake_all();
    if (news.leases.empty()) continue;
    on_recall_(news.leases);
    sleep_for(500us);  // The head repeats a recall until the release is published, so do not spin.
  }
}

void Session::await_renewal() {
  while (scheduler_.now() >= valid_until_) wait();
}

void Session::flush(std::uint64_t position) {
  check();
  if (log_->published() < position) call(kFlush, Flush{id(), position});
}

void Session::in_background(std::function<void()> work) {
  scheduler_.spawn(helpers_, {sched::Role::kService}, [this, work = std::move(work)] {
    set_fiber_name("file system helper");
    try {
      work();
    } catch (const Error& error) {
      lose(error.what());
    }
    waiting_.wake_all();
  });
}

void Session::wait() {
  check();
  waiting_.wait_cancellably();
  check();
}

void Session::leave() noexcept {
  const Shield shield;
  try {
    // Flush first: leaving makes `watch` fail, which loses the session and the log with it.
    flush(log_->head());
    call(kLeave, id());
  } catch (const Error&) {
    // A caller that needs to know about failures calls `sync` first.
  }
}

void Session::lose(std::string_view why) {
  if (is_lost_.is_set()) return;
  why_lost_ = why;
  valid_until_ = {};
  is_lost_.set();
  waiting_.wake_all();
}

void Session::report_loss() const {
  throw FileError{EIO, fmt::format("the client has lost its agent, and perhaps what it had not "
                                   "synced: {}; open the file system again",
                                   why_lost_)};
}

}  // namespace pippin::fs
