#include "kv/store/remote_methods.h"
#include "server/listen/listeners.h"

namespace pippin::serve {
namespace {

namespace remote = kv::remote;

/// Registers `work(store, request)` as the method's handler. It runs on whichever core should serve
/// the request's key.
template <class Request, class Response, class Work>
void offer(rpc::Handlers& handlers, Server& server, std::size_t number,
           const rpc::Method<Request, Response>& method, Work work) {
  const std::string_view name = std::string_view{method.name()}.substr(method.name().find('/') + 1);
  handlers.on(method, [&server, number, name, work](const Request& request) {
    Response response{};
    std::exception_ptr failure;
    const auto carry_out = [&] {
      server.core_state().account(Protocol::kRpc, number, name, [&] {
        try {
          response = work(server.store(), request);
        } catch (const Error&) {
          failure = std::current_exception();
        }
        return !failure;
      });
    };
    runtime::Stage& stage = server.stages().here();
    stage.keeps(request.key) ? carry_out() : stage.hand_over(carry_out);
    stage.count(1);
    if (failure) std::rethrow_exception(failure);
    return response;
  });
}

}  // namespace

rpc::Handlers store_methods(Server& server) {
  using Change = const remote::Change&;
  using Store = const kv::Store&;
  using remote::from_wire;
  rpc::Handlers handlers;
  std::size_t number = 0;
  const auto add = [&](const auto& method, auto work) {
    offer(handlers, server, number++, method, work);
  };
  add(remote::get_method<std::string>(), [](Store store, const remote::Question& question) {
    kv::Item item = store.get_item(question.key).value_or(kv::Item{});
    return remote::Answer<std::string>{item.version, remote::to_wire(item.ttl),
                                       std::move(item.value)};
  });
  add(remote::kPut, [](Store store, Change change) {
    store.put(change.key, change.value, from_wire(change.ttl));
    return true;
  });
  add(remote::kUpdate, [](Store store, Change change) {
    return store.update(change.key, change.value, from_wire(change.ttl));
  });
  add(remote::kInsert, [](Store store, Change change) {
    return store.insert(change.key, change.value, from_wire(change.ttl));
  });
  add(remote::kCompareAndSet, [](Store store, Change change) {
    return store.compare_and_set(change.key, change.version, change.value, from_wire(change.ttl));
  });
  add(remote::kExpire,
      [](Store store, Change change) { return store.expire(change.key, from_wire(change.ttl)); });
  add(remote::kErase, [](Store store, Change change) { return store.erase(change.key); });
  add(remote::kAdd, [](Store store, const remote::Addition& addition) {
    return store.add(addition.key, addition.amount);
  });
  return handlers;
}

}  // namespace pippin::serve
