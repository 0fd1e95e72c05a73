#include <pippin/rpc/client.h>

#include "rpc/session.h"
#include "runtime/runtime.h"

namespace pippin::rpc {

/// A client's sessions, one per core. If the handle is destroyed outside its runtime, the sessions
/// close when the runtime stops.
class Client::Handle {
 public:
  Handle(std::string_view url, const ClientOptions& options)
      : endpoint_{url, options.fabric},
        options_{options},
        runtime_id_{runtime::Core::here().runtime().id()},
        sessions_(core_count()) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  ~Handle() {
    runtime::Core* const caller = runtime::Runtime::calling_core(runtime_id_);
    if (caller == nullptr || caller->runtime().is_stopping_services()) return;
    const Shield shield;
    for (unsigned core = 0; core < sessions_.size(); ++core) {
      if (!sessions_[core]) continue;
      caller->runtime().call(core, {sched::Role::kService}, [&] { sessions_[core]->close(); });
    }
  }

  Session& session() {
    const runtime::Core* const core = runtime::Runtime::calling_core(runtime_id_);
    if (core == nullptr) [[unlikely]] {
      fail(Errc::kMisuse,
           "an rpc::Client can be used only on a fiber of the runtime that made it; the child of a "
           "fork must make its own");
    }
    std::shared_ptr<Session>& session = sessions_[core->index()];
    if (!session) [[unlikely]]
      session = Session::open(endpoint_, options_);
    return *session;
  }

 private:
  Endpoint endpoint_;
  ClientOptions options_;
  std::uint64_t runtime_id_;
  std::vector<std::shared_ptr<Session>> sessions_;
};

Client Client::connect(std::string_view url, const ClientOptions& options) {
  using namespace std::chrono_literals;
  if (options.call_timeout <= 0ms || options.call_timeout > 24h) {
    fail(Errc::kInvalidArgument, "a call_timeout of {} ms is out of range; give 1 ms to 24 hours",
         options.call_timeout.count());
  }
  if (options.reconnect_timeout < 0ms || options.reconnect_timeout > 24h) {
    fail(Errc::kInvalidArgument, "a reconnect_timeout of {} ms is out of range; give 0 to 24 hours",
         options.reconnect_timeout.count());
  }
  auto handle = std::make_shared<Handle>(url, options);
  handle->session().connect();
  return Client{std::move(handle)};
}

MessageBuffer Client::exchange(const Signature& method, const Outgoing& request,
                               Deadline deadline) const {
  return handle_->session().call(method, request, deadline.time());
}

}  // namespace pippin::rpc
