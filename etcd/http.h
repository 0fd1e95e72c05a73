#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>
#include <string>

#include <pippin/function_ref.h>
#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

#include "base/file_descriptor.h"

namespace pippin::etcd {

/// libcurl on a fiber: one request at a time, over a connection that it keeps.
class Http {
 public:
  /// Is shown all of the answer so far, and returns whether that is enough.
  using IsEnough = FunctionRef<bool(std::string_view)>;

  /// Takes the files for TLS from `options`.
  explicit Http(const rdma::Options& options);

  struct Answer {
    long status = 0;  ///< 0 if none has come.
    std::string body;
  };

  /// Returns the answer, whatever its status; if the deadline comes first, what has
  /// come of it. Parks, cancellably, and needs a large stack. Throws `Errc::kUnavailable`, or
  /// `Errc::kDenied` for a certificate that will not do.
  Answer post(const std::string& url, const std::string& body, Time deadline, IsEnough is_enough);

 private:
  static int on_socket(CURL* easy, curl_socket_t socket, int what, void* self, void* own);
  static std::size_t on_data(char* data, std::size_t size, std::size_t count, void* self);

  Answer take_answer();

  /// Returns whether the request is still running.
  bool act(Time deadline);

  FileDescriptor sockets_;  // An epoll instance.
  std::string answer_;
  std::array<char, CURL_ERROR_SIZE> complaint_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace pippin::etcd
