#include <pippin/kv/locks.h>

#include "kv/gc/heap_client.h"
#include "kv/lock/lock_client.h"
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
  const std::shared_ptr fabric =
      rdma::open_fabric(rdma::parse_fabric_url(url), options.fabric, options.memory);
  const auto start = [&](runtime::ServiceSet& services) -> LockClient& {
    auto& connection =
        services.start<rdma::Connection>(runtime::Core::here(), fabric, options.fabric);
    LockClient* client = nullptr;
    open_with_areas(connection, [&] { client = &services.start<LockClient>(connection, options); });
    return *client;
  };
  return Locks{std::make_shared<runtime::PerCore<LockClient>>("Locks", start)};
}

std::optional<Lease> Locks::acquire(std::string_view name, bool shared,
                                    std::optional<Deadline> deadline) const {
  constexpr std::size_t kLongestName = 1024;
  if (name.size() > kLongestName) {
    fail(Errc::kInvalidArgument, "a lock's name of {} bytes is past the limit of {}; use a hash",
         name.size(), kLongestName);
  }
  LockClient& client = clients_->here();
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

Lease::Lease(std::shared_ptr<runtime::PerCore<LockClient>> clients,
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
