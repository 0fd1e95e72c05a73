#include "net/pipe.h"

#include <array>

#include "base/fork_guard.h"
#include "net/openssl.h"

namespace pippin::net {
namespace {

[[noreturn]] void report_closed_pipe() { fail(Errc::kConnectionLost, "it closed the connection"); }

class ClearPipe final : public Pipe {
 public:
  explicit ClearPipe(Socket socket) : Pipe{std::move(socket)} {}

  std::size_t offer(Bytes bytes) override {
    const long sent = ::send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) fail(Errc::kConnectionLost, "{}", runtime::io_failure(errno));
    return static_cast<std::size_t>(std::max(sent, 0L));
  }

  std::size_t receive_some(MutableBytes bytes, Time deadline) override {
    const std::size_t size = socket_.receive_some(bytes, deadline);
    if (size == 0) report_closed_pipe();
    return size;
  }
};

/// A BIO that writes to the `Socket` in its data pointer. OpenSSL's own socket BIO could raise
/// SIGPIPE.
const BIO_METHOD* quiet_writer_method() {
  return once([] {
    BIO_METHOD* const made = openssl().BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket without signals");
    openssl().BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    openssl().BIO_meth_set_write(made, [](BIO* bio, const char* data, int size) {
      const int fd = static_cast<const Socket*>(openssl().BIO_get_data(bio))->fd();
      const long sent = ::send(fd, data, static_cast<std::size_t>(size), MSG_NOSIGNAL);
      openssl().BIO_clear_retry_flags(bio);
      if (sent < 0 && errno == EAGAIN) openssl().BIO_set_retry_write(bio);
      return static_cast<int>(sent);
    });
    return made;
  });
}

class TlsPipe final : public Pipe {
 public:
  TlsPipe(Socket socket, Side side, std::string_view secret) : Pipe{std::move(socket)} {
    // OpenSSL takes its own locks to look up algorithms. A fork meanwhile would leave them locked
    // in the child.
    const ForkGuard guard;
    constexpr std::string_view kPurpose = "pippin tls 1";
    openssl().HMAC(openssl().EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
                   reinterpret_cast<const unsigned char*>(kPurpose.data()), kPurpose.size(),
                   key_.data(), nullptr);
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{
        openssl().SSL_CTX_new(openssl().TLS_method()), openssl().SSL_CTX_free};
    if (context) tls_.reset(openssl().SSL_new(context.get()));
    SSL* const tls = tls_.get();
    const bool reads = tls != nullptr && openssl().SSL_set_rfd(tls, socket_.fd()) == 1;
    BIO* const writer = reads ? openssl().BIO_new(quiet_writer_method()) : nullptr;
    if (writer == nullptr)
      fail(Errc::kUnavailable, "OpenSSL offers no TLS; check its configuration");
    openssl().BIO_set_data(writer, &socket_);
    openssl().SSL_set0_wbio(tls, writer);

    openssl().SSL_set_ex_data(tls, 0, this);
    openssl().SSL_set_min_proto_version(tls, TLS1_3_VERSION);
    openssl().SSL_set_mode(tls,
                           SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    openssl().SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256");
    openssl().SSL_set_num_tickets(tls, 0);
    openssl().SSL_set_read_ahead(tls, 1);
    if (side == Side::kServer) {
      openssl().SSL_set_accept_state(tls);
      openssl().SSL_set_psk_server_callback(tls, [](SSL* own, const char*, unsigned char* key,
                                                    unsigned) { return give_key(own, key); });
    } else {
      openssl().SSL_set_connect_state(tls);
      // Verification is on but no certificate is trusted, so a server that presents a certificate
      // instead of using the pre-shared key is refused.
      openssl().SSL_set_verify(tls, SSL_VERIFY_PEER, nullptr);
      openssl().SSL_set_psk_client_callback(
          tls, [](SSL* own, const char*, char* identity, unsigned, unsigned char* key, unsigned) {
            std::memcpy(identity, "pippin", sizeof "pippin");
            return give_key(own, key);
          });
    }
  }

  void shake_hands(Time deadline) {
    try {
      persist(deadline, [this] {
        const ForkGuard guard;
        return openssl().SSL_do_handshake(tls_.get());
      });
    } catch (const Error& error) {
      if (error.code() == Errc::kTimedOut) throw;
      fail(Errc::kDenied, "TLS could not be agreed: {}", error.what());
    }
  }

  std::size_t offer(Bytes bytes) override {
    std::size_t taken = 0;
    for (std::size_t size = 0; taken != bytes.size(); taken += size) {
      openssl().ERR_clear_error();
      const int result =
          openssl().SSL_write_ex(tls_.get(), &bytes[taken], bytes.size() - taken, &size);
      if (result == 1) continue;
      obstacle(result);
      break;
    }
    return taken;
  }

  std::size_t receive_some(MutableBytes bytes, Time deadline) override {
    // Yield now and then: on a connection that always has data, this fiber would never park, and
    // would starve the others.
    constexpr unsigned kReadsPerYield = 16;
    if (++reads_ % kReadsPerYield == 0) yield();
    std::size_t size = 0;
    persist(deadline,
            [&] { return openssl().SSL_read_ex(tls_.get(), bytes.data(), bytes.size(), &size); });
    return size;
  }

 private:
  static unsigned give_key(SSL* tls, unsigned char* out) {
    const auto& key = static_cast<const TlsPipe*>(openssl().SSL_get_ex_data(tls, 0))->key_;
    std::ranges::copy(key, out);
    return static_cast<unsigned>(key.size());
  }

  /// After a failed call, returns `SSL_ERROR_WANT_READ` or `SSL_ERROR_WANT_WRITE`. Throws for any
  /// other error.
  int obstacle(int result) const {
    const int error = openssl().SSL_get_error(tls_.get(), result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return error;
    const unsigned long cause = openssl().ERR_get_error();
    const char* const reason = openssl().ERR_reason_error_string(cause);
    if (reason == nullptr || ERR_GET_REASON(cause) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
      report_closed_pipe();
    fail(Errc::kConnectionLost, "{}", reason);
  }

  void persist(Time deadline, FunctionRef<int()> call) {
    for (;;) {
      openssl().ERR_clear_error();
      const int result = call();
      if (result == 1) return;
      obstacle(result) == SSL_ERROR_WANT_READ ? socket_.await_readable(deadline)
                                              : socket_.await_writable(deadline);
    }
  }

  std::array<unsigned char, 32> key_{};
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, openssl().SSL_free};
  unsigned reads_ = 0;
};

}  // namespace

std::unique_ptr<Pipe> Pipe::in_the_clear(Socket socket) {
  return std::make_unique<ClearPipe>(std::move(socket));
}

std::unique_ptr<Pipe> Pipe::in_tls(Socket socket, Side side, std::string_view secret,
                                   Time deadline) {
  auto pipe = std::make_unique<TlsPipe>(std::move(socket), side, secret);
  pipe->shake_hands(deadline);
  return pipe;
}

void Pipe::send_all(Bytes bytes, Time deadline) {
  while (!(bytes = bytes.subspan(offer(bytes))).empty()) await_writable(deadline);
}

void Pipe::receive_all(MutableBytes bytes, Time deadline) {
  while (!bytes.empty()) bytes = bytes.subspan(receive_some(bytes, deadline));
}

}  // namespace pippin::net
