#include <optional>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/pool.h"
#include "base/text.h"
#include "etcd/client.h"
#include "etcd/http.h"
#include "net/openssl.h"

// etcd's version 3 interface, through its JSON gateway: bytes travel in base64, 64-bit numbers as
// strings, and a field that is zero is left out.
namespace pippin::etcd {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  net::openssl().EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                 reinterpret_cast<const unsigned char*>(bytes.data()),
                                 static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const int size = net::openssl().EVP_DecodeBlock(
      reinterpret_cast<unsigned char*>(bytes.data()),
      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(static_cast<std::size_t>(std::max(size - padding, 0)));
  return bytes;
}

std::int64_t number_in(const Json& object, const char* field) {
  return parse_integer<std::int64_t>(object.value(field, "0")).value_or(0);
}

class Etcd final : public EtcdClient {
 public:
  Etcd(const ClusterUrl& locator, rdma::Options options)
      : locator_{locator},
        options_{std::move(options)},
        root_{"/pippin/" + locator.name + '/'},
        endpoint_{runtime::Core::here().random().below(locator.endpoints.size())} {}

  Snapshot read(std::string_view prefix) override {
    Snapshot snapshot;
    call("kv/range", range_of(prefix), [&](const Json& answer) {
      snapshot = {number_in(answer.at("header"), "revision")};
      for (const Json& entry : answer.value("kvs", Json::array())) {
        snapshot.entries.push_back({from_base64(entry.at("key")).substr(root_.size()),
                                    from_base64(entry.value("value", "")),
                                    number_in(entry, "mod_revision")});
      }
    });
    return snapshot;
  }

  // etcd serves a watch by reading its whole history from the watch's start revision, including
  // other programs' keys. To keep that history short, the start revision advances after each watch
  // that saw nothing, provided that a read confirms that the keys are unchanged.
  void await_change(std::string_view prefix, Mark seen, Duration period) override {
    for (;;) {
      const std::optional<Revision> revision_at_start = watch(prefix, seen.revision, period);
      if (!revision_at_start) return;
      if (*revision_at_start == seen.revision) continue;
      const std::optional<Revision> quiet_until = unchanged_until(prefix, seen);
      if (!quiet_until) return;
      seen.revision = *quiet_until;
    }
  }

  bool swap(std::string_view key, Revision changed, std::string_view value,
            std::string_view erased) override {
    const Json condition{{"key", key_of(key)},
                         {"target", "MOD"},
                         {"result", "EQUAL"},
                         {"mod_revision", std::to_string(changed)}};
    Json changes = Json::array();
    changes.push_back({{"request_put", {{"key", key_of(key)}, {"value", to_base64(value)}}}});
    if (!erased.empty()) changes.push_back({{"request_delete_range", {{"key", key_of(erased)}}}});
    bool is_done = false;
    call("kv/txn", {{"compare", Json::array({condition})}, {"success", changes}},
         [&](const Json& answer) { is_done = answer.value("succeeded", false); });
    return is_done;
  }

  Grant grant(Duration length) override {
    Grant grant;
    call("lease/grant", {{"TTL", std::chrono::ceil<std::chrono::seconds>(length).count()}},
         [&](const Json& answer) {
           grant = {number_in(answer, "ID"), std::chrono::seconds{number_in(answer, "TTL")}};
         });
    return grant;
  }

  bool renew(Lease lease) override {
    bool is_alive = false;
    call("lease/keepalive", {{"ID", std::to_string(lease)}},
         [&](const Json& answer) { is_alive = number_in(answer.at("result"), "TTL") > 0; });
    return is_alive;
  }

  bool put(std::string_view key, std::string_view value, Lease lease) override {
    return call_on_lease(
        "kv/put",
        {{"key", key_of(key)}, {"value", to_base64(value)}, {"lease", std::to_string(lease)}});
  }

  void revoke(Lease lease) override {
    call_on_lease("kv/lease/revoke", {{"ID", std::to_string(lease)}});
  }

 private:
  static constexpr Duration kShortestTimeout = 1s;
  static constexpr Duration kMostPatience = 8s;

  std::string key_of(std::string_view key) const { return to_base64(root_ + std::string{key}); }

  Json range_of(std::string_view prefix) const {
    std::string end = root_ + std::string{prefix};
    ++end.back();
    return {{"key", key_of(prefix)}, {"range_end", to_base64(end)}};
  }

  /// Watches for changes after `revision`. Returns nothing if there may be a change. Otherwise it
  /// returns, after `longest`, the revision that etcd had when the watch began.
  std::optional<Revision> watch(std::string_view prefix, Revision revision, Duration longest) {
    Json request = range_of(prefix);
    request["start_revision"] = std::to_string(revision + 1);
    // The first line of the stream confirms the watch. Any further line reports a change.
    const auto has_news = [](std::string_view text) {
      const std::size_t end = text.find('\n');
      return end != std::string_view::npos &&
             (end + 1 != text.size() || text.find("\"canceled\"") != std::string_view::npos);
    };
    std::optional<Revision> at_start;
    at_any_endpoint([&](const std::string& base) {
      const Http::Answer answer = post(base + "watch", {{"create_request", request}},
                                       std::max(longest, timeout_), has_news);
      const Json made =
          parse({answer.status, answer.body.substr(0, answer.body.find('\n'))}).at("result");
      // A watch that etcd cancels because the history was compacted is no error. It counts as a
      // possible change.
      if (made.value("canceled", false) && number_in(made, "compact_revision") == 0)
        fail(Errc::kUnavailable, "it refused a watch: {}", quote(made.value("cancel_reason", "")));
      if (!has_news(answer.body)) at_start = number_in(made.at("header"), "revision");
    });
    return at_start;
  }

  /// Returns etcd's current revision if the keys have not changed since `seen`.
  std::optional<Revision> unchanged_until(std::string_view prefix, Mark seen) {
    Json request = range_of(prefix);
    request["keys_only"] = true;
    request["min_mod_revision"] = std::to_string(seen.revision + 1);
    std::optional<Revision> until;
    call("kv/range", request, [&](const Json& answer) {
      // `count` ignores the revision filter and covers the whole range, so it reveals a removed
      // key.
      const Revision now = number_in(answer.at("header"), "revision");
      if (!answer.contains("kvs") && std::cmp_equal(number_in(answer, "count"), seen.keys) &&
          now >= seen.revision)
        until = now;
    });
    return until;
  }

  /// Returns the answer's JSON, or throws the error that the answer reports. The HTTP status is the
  /// only sign of an error that all versions of etcd share. Inside a stream the status has already
  /// been sent, so the body's "error" field is checked too.
  static Json parse(const Http::Answer& answer) {
    constexpr long kOk = 200;
    // gRPC's codes.
    constexpr int kNotFound = 5;
    constexpr int kPermissionDenied = 7;
    if (answer.body.empty()) fail(Errc::kUnavailable, "it did not answer in time");
    Json whole = Json::parse(answer.body, nullptr, /*allow_exceptions=*/false);
    if (!whole.is_object()) fail(Errc::kUnavailable, "it answered {}", quote(answer.body));
    if (answer.status == kOk && !whole.contains("error")) return whole;

    const Json& error = whole.value("error", Json{}).is_object() ? whole.at("error") : whole;
    const int code = error.value("code", 0);
    const std::string message = error.value("message", answer.body);
    if (message.ends_with("database space exceeded")) {
      fail(Errc::kFull,
           "etcd is full, and takes no changes; compact and defragment it, run etcdctl alarm "
           "disarm, and give it --auto-compaction-retention");
    }
    fail(code == kNotFound           ? Errc::kNotFound
         : code == kPermissionDenied ? Errc::kDenied
                                     : Errc::kUnavailable,
         "it answered {}", quote(message));
  }

  Http::Answer post(const std::string& url, const Json& request, Duration longest,
                    Http::IsEnough is_enough) {
    const auto http = lines_.take(options_);
    return spawn({.name = "etcd request", .stack_size = 256 * kKiB},
                 [&] { return http->post(url, request.dump(), Clock::now() + longest, is_enough); })
        .join();
  }

  /// Tries `ask` on each endpoint in turn, starting with the endpoint that answered last. If none
  /// answers, the next call uses a longer time-out.
  void at_any_endpoint(FunctionRef<void(const std::string&)> ask) {
    std::string complaints;
    const std::size_t count = locator_.endpoints.size();
    for (std::size_t tried = 0, next = endpoint_; tried < count;
         ++tried, next = (next + 1) % count) {
      const std::string place = locator_.endpoints[next].to_string();
      const Time started = Clock::now();
      try {
        ask(fmt::format("http{}://{}/v3/", options_.etcd_ca.empty() ? "" : "s", place));
        endpoint_ = next;
        if (Clock::now() - started < kShortestTimeout) timeout_ = kShortestTimeout;
        return;
      } catch (const Json::exception&) {
        complaints += fmt::format("{}: it is no etcd of version 3.4 or later; ", place);
      } catch (const Error& error) {
        if (error.code() == Errc::kNotFound || error.code() == Errc::kFull) throw;
        if (error.code() == Errc::kDenied) {
          fail(Errc::kDenied,
               "cannot use etcd at {}: {}; check --etcd-ca, --etcd-cert and --etcd-key", place,
               error.what());
        }
        complaints += fmt::format("{}: {}; ", place, error.what());
      }
    }
    timeout_ = std::min(2 * timeout_, kMostPatience);
    fail(Errc::kUnavailable,
         "cannot reach etcd: {}check that it runs and has a quorum, and if it uses TLS, give "
         "--etcd-ca, --etcd-cert and --etcd-key",
         complaints);
  }

  void call(const char* method, const Json& request, FunctionRef<void(const Json&)> take) {
    at_any_endpoint([&](const std::string& base) {
      take(parse(post(base + method, request, timeout_, [](std::string_view) { return false; })));
    });
  }

  bool call_on_lease(const char* method, const Json& request) try {
    call(method, request, [](const Json&) {});
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::kNotFound) throw;
    return false;
  }

  ClusterUrl locator_;
  rdma::Options options_;
  std::string root_;
  std::size_t endpoint_;
  Duration timeout_ = kShortestTimeout;
  Pool<Http> lines_;
};

}  // namespace

std::unique_ptr<EtcdClient> open_etcd(const ClusterUrl& locator, const rdma::Options& options) {
  if (options.etcd_ca.empty() && !(options.etcd_cert + options.etcd_key).empty())
    fail(Errc::kInvalidArgument, "--etcd-cert and --etcd-key need --etcd-ca, which turns TLS on");
  return std::make_unique<Etcd>(locator, options);
}

}  // namespace pippin::etcd
