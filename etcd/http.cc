#include "etcd/http.h"

#include <sys/epoll.h>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/scope_guard.h"
#include "runtime/core.h"

namespace pippin::etcd {

Http::Http(const rdma::Options& options) : sockets_{::epoll_create1(EPOLL_CLOEXEC)} {
  const CURLcode started = once([] { return curl_global_init(CURL_GLOBAL_DEFAULT); });
  multi_.reset(curl_multi_init());
  easy_.reset(curl_easy_init());
  // With this header, an etcd server that has lost its quorum reports an error. Without it, the
  // server would keep a watch waiting.
  headers_.reset(curl_slist_append(nullptr, "Grpc-Metadata-Hasleader: true"));
  if (started != CURLE_OK || !sockets_ || !multi_ || !easy_ ||
      curl_slist_append(headers_.get(), "Expect:") == nullptr)
    fail(Errc::kUnavailable, "cannot start libcurl; raise ulimit -n");

  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  const auto set = [this](CURLoption option, auto value) {
    curl_easy_setopt(easy_.get(), option, value);
  };
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_PROXY, "");
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_ERRORBUFFER, complaint_.data());
  set(CURLOPT_WRITEFUNCTION, on_data);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  if (!options.etcd_ca.empty()) set(CURLOPT_CAINFO, options.etcd_ca.c_str());
  if (!options.etcd_cert.empty()) set(CURLOPT_SSLCERT, options.etcd_cert.c_str());
  if (!options.etcd_key.empty()) set(CURLOPT_SSLKEY, options.etcd_key.c_str());
}

int Http::on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* self, void* /*own*/) {
  const int sockets = static_cast<Http*>(self)->sockets_.get();
  ::epoll_ctl(sockets, EPOLL_CTL_DEL, socket, nullptr);
  if (what == CURL_POLL_REMOVE) return 0;
  epoll_event event{.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                              ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                    .data = {.fd = socket}};
  return ::epoll_ctl(sockets, EPOLL_CTL_ADD, socket, &event);
}

std::size_t Http::on_data(char* data, std::size_t size, std::size_t count, void* self) {
  constexpr std::size_t kLongestAnswer = 16 * kMiB;
  std::string& answer = static_cast<Http*>(self)->answer_;
  if (answer.size() > kLongestAnswer) return 0;
  answer.append(data, size * count);
  return size * count;
}

bool Http::act(Time deadline) {
  runtime::Core& core = runtime::Core::here();
  long due_ms = -1;
  curl_multi_timeout(multi_.get(), &due_ms);
  if (due_ms >= 0) deadline = std::min(deadline, core.now() + std::chrono::milliseconds{due_ms});
  core.poller().wait_for(sockets_.get(), POLLIN, deadline, runtime::Urgency::kSoon);

  epoll_event event{};
  const bool is_ready = ::epoll_wait(sockets_.get(), &event, 1, 0) == 1;
  int running = 0;
  const ForkGuard guard;  // libcurl may call OpenSSL, which has locks of its own.
  curl_multi_socket_action(multi_.get(), is_ready ? event.data.fd : CURL_SOCKET_TIMEOUT, 0,
                           &running);
  return running != 0;
}

Http::Answer Http::take_answer() {
  Answer answer{.body = std::move(answer_)};
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  return answer;
}

Http::Answer Http::post(const std::string& url, const std::string& body, Time deadline,
                        IsEnough is_enough) {
  answer_.clear();
  complaint_[0] = '\0';
  curl_easy_setopt(easy_.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(easy_.get(), CURLOPT_POSTFIELDS, body.c_str());
  curl_multi_add_handle(multi_.get(), easy_.get());
  const ScopeGuard end_request{[this] { curl_multi_remove_handle(multi_.get(), easy_.get()); }};

  while (act(deadline)) {
    if (is_enough(answer_) || Clock::now() >= deadline) return take_answer();
  }
  int left = 0;
  const CURLMsg* const end = curl_multi_info_read(multi_.get(), &left);
  const CURLcode result = end != nullptr ? end->data.result : CURLE_FAILED_INIT;
  if (result == CURLE_OK) return take_answer();
  const bool is_refusal = result == CURLE_PEER_FAILED_VERIFICATION ||
                          result == CURLE_SSL_CERTPROBLEM || result == CURLE_SSL_CACERT_BADFILE;
  fail(is_refusal ? Errc::kDenied : Errc::kUnavailable, "{}",
       complaint_[0] != '\0' ? complaint_.data() : curl_easy_strerror(result));
}

}  // namespace pippin::etcd
