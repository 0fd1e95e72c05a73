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

/// An HTTP client for fibers, on top of libcurl. It makes one request at a time, and keeps its
/// connection open between requests.
class Http {
 public:
  /// Is given the body received so far, and returns true to end the request early.
  using IsEnough = FunctionRef<bool(std::string_view)>;

  /// Takes the paths of the TLS certificates and key from `options`.
  explicit Http(const rdma::Options& options);

  struct Answer {
    long status = 0;  ///< 0 if no status has arrived.
    std::string body;
  };

  /// Returns the answer, whatever its HTTP status. If the deadline comes first, returns the part
  /// that has arrived. Parks, cancellably, and needs a large stack. Throws `Errc::kUnavailable`, or
  /// `Errc::kDenied` for a certificate that is invalid or cannot be loaded.
  Answer post(const std::string& url, const std::string& body, Time deadline, IsEnough is_enough);

 private:
  static int on_socket(CURL* easy, curl_socket_t socket, int what, void* self, void* own);
  static std::size_t on_data(char* data, std::size_t size, std::size_t count, void* self);

  Answer take_answer();

  /// Parks until a socket is ready or a time-out is due, and lets libcurl make progress. Returns
  /// whether the request is still running.
  bool act(Time deadline);

  FileDescriptor sockets_;  // An epoll instance.
  std::string answer_;
  std::array<char, CURL_ERROR_SIZE> complaint_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace pippin::etcd
