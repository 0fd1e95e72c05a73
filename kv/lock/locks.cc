#include <pippin/kv/locks.h>

#include "kv/lock/lock_service.h"
#include "kv/store/open.h"
#include "rdma/open/fabrics.h"
#include "runtime/per_core.h"

namespace pippin::kv {
namespace {

constexpr std::uint64_t kMostNames = std::uint64_t{1} << 32;

void check_lock_options(const LockOptions& options) {
  using namespace std::chrono_literals;
  constexpr std::size_t kLongestTableName = 48;
  if (options.lease < 10ms || options.lease > 1h) {
    fail(Errc::kInvalidArgument, "a lease of {} ms is out of range; give 10 ms to an hour",
         options.lease.count());
  }
  const std::string& table = options.table;
  if (table.empty() || table.size() > kLongestTableName || table.find('\0') != std::string::npos) {
    fail(Errc::kInvalidArgument, "{} cannot name a lock table; give 1 to {} bytes", quote(table),
         kLongestTableName);
  }
  if (options.names > kMostNames) {
    fail(Errc::kInvalidArgument, "a lock table has room for at most {} names", kMostNames);
  }
}

}  // namespace

Locks Locks::open(std::string_view url, const LockOptions& options) {
  check_lock_options(options);
  sched::Scheduler::here().check_may_park();
  const Url parsed = parse_store_url(url);
  const Options of_homes{.name = std::string{kLockHomeStore},
                         .sync = "optimistic",
                         .cache_bytes = 64 * kKiB,
                         .fabric = options.fabric};
  const bool is_cluster = parsed.scheme == etcd::kScheme;
  const Starter<Backend> start_router = is_cluster ? backend_starter(parsed, of_homes) : nullptr;
  const std::shared_ptr<rdma::Fabric> fabric =
      is_cluster ? nullptr : rdma::open_fabric(parsed, options.fabric, options.memory);
  const auto start = [&](runtime::ServiceSet& services) -> LockService& {
    runtime::Core& core = runtime::Core::here();
    LockService& service =
        is_cluster ? services.start<LockService>(
                         core, options, dynamic_cast<cluster::Router&>(start_router(services)))
                   : services.start<LockService>(core, options, parsed, fabric);
    service.open();
    return service;
  };
  return Locks{std::make_shared<runtime::PerCore<LockService>>("Locks", start)};
}

std::optional<Lease> Locks::acquire(std::string_view name, bool shared,
                                    std::optional<Deadline> deadline) const {
  constexpr std::size_t kLongestName = 1024;
  if (name.size() > kLongestName) {
    fail(Errc::kInvalidArgument, "a lock's name of {} bytes is past the limit of {}; use a hash",
         name.size(), kLongestName);
  }
  LockService& client = clients_->here();
  std::shared_ptr<LockRequest> request =
      client.acquire(name, shared, deadline ? std::optional{deadline->time()} : std::nullopt);
  if (!request) return std::nullopt;
  return Lease{clients_, std::move(request)};
}

Lease Locks::lock(std::string_view name) const { return acquire(name, false, Deadline{}).value(); }

Lease Locks::lock_shared(std::string_view name) const {
  return acquire(name, true, Deadline{}).value();
}

std::optional<Lease> Locks::try_lock(std::string_view name) const {
  return acquire(name, false, std::nullopt);
}

std::optional<Lease> Locks::try_lock_shared(std::string_view name) const {
  return acquire(name, true, std::nullopt);
}

std::optional<Lease> Locks::try_lock(std::string_view name, Deadline deadline) const {
  return acquire(name, false, deadline);
}

std::optional<Lease> Locks::try_lock_shared(std::string_view name, Deadline deadline) const {
  return acquire(name, true, deadline);
}

Lease::Lease(std::shared_ptr<runtime::PerCore<LockService>> clients,
             std::shared_ptr<LockRequest> request)
    : clients_{std::move(clients)}, request_{std::move(request)} {}

Lease& Lease::operator=(Lease other) noexcept {
  std::swap(clients_, other.clients_);
  std::swap(request_, other.request_);
  return *this;
}

Lease::~Lease() {
  if (!request_ || request_->agent == nullptr || request_->home.is_inherited()) return;
  require(request_->home.is_here(),
          "a Lease was destroyed on another core than the one that took it");
  request_->drop();
}

LockRequest& Lease::request() const {
  if (!request_) fail(Errc::kMisuse, "this Lease was moved from");
  request_->home.check("a Lease");
  return *request_;
}

std::uint64_t Lease::token() const { return request().token; }

bool Lease::is_valid() const { return !request().dropped && request_->is_valid(); }

bool Lease::unlock() {
  static constexpr sched::WaitKind kRelease{"a lock to be freed", sched::Reach::kWorld};
  const bool was_valid = is_valid();
  request_->drop();
  while (request_->agent != nullptr) request_->news.wait(kRelease, sched::kNever);
  return was_valid;
}

}  // namespace pippin::kv
