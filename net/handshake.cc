#include "net/handshake.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/random.h"
#include "base/text.h"
#include "net/openssl.h"

namespace pippin::net {
namespace {

using Nonce = std::array<std::uint64_t, 4>;
using Proof = std::array<unsigned char, 32>;

struct Challenge {
  Nonce nonce;
};

struct Hello {
  Nonce nonce;
  Proof proof;
  Process process;
};

/// Part of what is signed, so that neither side's proof can be played back as the other's.
enum class Side : std::uint64_t { kClient = 1, kNode = 2 };

Nonce make_nonce() { return {entropy(), entropy(), entropy(), entropy()}; }

bool is_local(Channel& channel) { return channel.stream().local_address().family() == AF_UNIX; }

Proof prove(Channel& channel, const std::string& secret, Side side, const Nonce& node,
            const Nonce& client) {
  Proof proof{};
  if (is_local(channel)) return proof;
  const struct {
    Side side;
    Nonce node;
    Nonce client;
  } signed_part{side, node, client};
  // OpenSSL takes its own locks to look up algorithms. A fork meanwhile would leave them locked in
  // the child.
  const ForkGuard guard;
  if (openssl().HMAC(openssl().EVP_sha256(), secret.c_str(), static_cast<int>(secret.size()),
                     reinterpret_cast<const unsigned char*>(&signed_part), sizeof signed_part,
                     proof.data(), nullptr) == nullptr) {
    fail(Errc::kUnavailable, "OpenSSL offers no HMAC-SHA256; check its configuration");
  }
  return proof;
}

void check_proof(const Proof& given, const Proof& expected) {
  if (openssl().CRYPTO_memcmp(given.data(), expected.data(), expected.size()) == 0) return;
  fail(Errc::kDenied,
       "the cluster secrets differ; give both sides the same --secret-file or PIPPIN_SECRET");
}

void check_user(Channel& channel) {
  if (!is_local(channel) || channel.stream().peer_is_same_user()) return;
  fail(Errc::kDenied, "shared memory is open to its owner only; run both sides as the same user");
}

}  // namespace

void require_secret_beyond_loopback(const Address& address, const std::string& secret,
                                    std::string_view url) {
  if (address.is_loopback() || !secret.empty()) return;
  fail(Errc::kInvalidArgument,
       "{} is open to other hosts, so it needs a cluster secret; set PIPPIN_SECRET, or give "
       "--secret-file (the option fabric.secret)",
       quote(url));
}

std::string cluster_secret(const std::string& given) {
  if (!given.empty()) return given;
  const char* const variable = std::getenv("PIPPIN_SECRET");  // NOLINT(concurrency-mt-unsafe)
  return std::string{trim(variable != nullptr ? variable : "")};
}

Process this_process() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return {Name{fmt::format("process {} on {}", ::getpid(), host.data())},
          once([] { return entropy(); }) + static_cast<std::uint64_t>(::getpid())};
}

void greet_node(Channel& channel, const std::string& secret) {
  check_user(channel);
  const Nonce theirs = channel.receive<Challenge>().nonce;
  const Nonce ours = make_nonce();
  channel.send(Hello{ours, prove(channel, secret, Side::kClient, theirs, ours), this_process()});
  check_proof(channel.receive<Proof>(), prove(channel, secret, Side::kNode, theirs, ours));
}

Process greet_client(Channel& channel, const std::string& secret) {
  check_user(channel);
  const Nonce ours = make_nonce();
  channel.send(Challenge{ours});
  const auto hello = channel.receive<Hello>();
  check_proof(hello.proof, prove(channel, secret, Side::kClient, ours, hello.nonce));
  channel.send(prove(channel, secret, Side::kNode, ours, hello.nonce));
  return hello.process;
}

}  // namespace pippin::net
