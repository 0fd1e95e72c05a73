#pragma once

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

#include "base/shared_library.h"

namespace pippin::net {

/// The functions of OpenSSL. They are loaded on demand, because loading OpenSSL would take a
/// quarter of a small program's startup time. OpenSSL's macros that expand to one of these
/// functions work too, as in `openssl().SSL_set_mode(...)`.
struct OpenSsl {
  /// libssl depends on libcrypto, so one handle finds the functions of both.
  SharedLibrary library{"libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION),
                        "OpenSSL, which connections to other processes need", "openssl"};
  PIPPIN_IMPORT(BIO_clear_flags);
  PIPPIN_IMPORT(BIO_get_data);
  PIPPIN_IMPORT(BIO_meth_new);
  PIPPIN_IMPORT(BIO_meth_set_ctrl);
  PIPPIN_IMPORT(BIO_meth_set_write);
  PIPPIN_IMPORT(BIO_new);
  PIPPIN_IMPORT(BIO_set_data);
  PIPPIN_IMPORT(BIO_set_flags);
  PIPPIN_IMPORT(CRYPTO_memcmp);
  PIPPIN_IMPORT(ERR_clear_error);
  PIPPIN_IMPORT(ERR_get_error);
  PIPPIN_IMPORT(ERR_reason_error_string);
  PIPPIN_IMPORT(EVP_DecodeBlock);
  PIPPIN_IMPORT(EVP_EncodeBlock);
  PIPPIN_IMPORT(EVP_sha256);
  PIPPIN_IMPORT(HMAC);
  PIPPIN_IMPORT(OPENSSL_thread_stop);
  PIPPIN_IMPORT(SSL_CTX_free);
  PIPPIN_IMPORT(SSL_CTX_new);
  PIPPIN_IMPORT(SSL_ctrl);
  PIPPIN_IMPORT(SSL_do_handshake);
  PIPPIN_IMPORT(SSL_free);
  PIPPIN_IMPORT(SSL_get_error);
  PIPPIN_IMPORT(SSL_get_ex_data);
  PIPPIN_IMPORT(SSL_new);
  PIPPIN_IMPORT(SSL_read_ex);
  PIPPIN_IMPORT(SSL_set0_wbio);
  PIPPIN_IMPORT(SSL_set_accept_state);
  PIPPIN_IMPORT(SSL_set_ciphersuites);
  PIPPIN_IMPORT(SSL_set_connect_state);
  PIPPIN_IMPORT(SSL_set_ex_data);
  PIPPIN_IMPORT(SSL_set_num_tickets);
  PIPPIN_IMPORT(SSL_set_psk_client_callback);
  PIPPIN_IMPORT(SSL_set_psk_server_callback);
  PIPPIN_IMPORT(SSL_set_read_ahead);
  PIPPIN_IMPORT(SSL_set_rfd);
  PIPPIN_IMPORT(SSL_set_verify);
  PIPPIN_IMPORT(SSL_write_ex);
  PIPPIN_IMPORT(TLS_method);
};

/// Loads OpenSSL on the first call. Throws `Errc::kUnavailable` if it is not installed.
inline const OpenSsl& openssl() {
  // OpenSSL frees a thread's state under a process-wide lock when the thread exits. A `fork` on
  // another thread would not wait for that, and the child could inherit the lock held. So free the
  // state explicitly, under a `ForkGuard`.
  struct ThreadState {
    ~ThreadState() {
      const ForkGuard guard;
      loaded<OpenSsl>().OPENSSL_thread_stop();
    }
  };
  const auto& functions = loaded<OpenSsl>();
  thread_local const ThreadState kState;
  return functions;
}

}  // namespace pippin::net
