#include "runtime/host_port.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/text.h"

namespace pippin::runtime {

HostPort HostPort::parse(std::string_view text) {
  constexpr std::size_t kLongestHost = 253;
  const std::string_view address = trim(text);
  const std::size_t colon = address.rfind(':');
  const bool has_host = colon != std::string_view::npos;
  const auto port = parse_integer<std::uint16_t>(has_host ? address.substr(colon + 1) : address);

  std::string_view host = address.substr(0, has_host ? colon : 0);
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  const std::string_view punctuation = bracketed ? ".-_:%" : ".-_";
  const bool plain = std::ranges::all_of(host, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (!port || !plain || host.size() > kLongestHost) {
    fail(Errc::kInvalidArgument,
         "{} is not an address; write PORT, HOST:PORT or [IPV6]:PORT, with a port up to 65535",
         quote(text));
  }
  return {std::string{host.empty() ? "127.0.0.1" : host}, *port};
}

std::string HostPort::to_string() const {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

}  // namespace pippin::runtime
