#include "base/url.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/text.h"

namespace pippin {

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

Url Url::parse(std::string_view text) {
  constexpr std::string_view kSeparator = "://";
  const std::string_view url = trim(text);
  const std::size_t end = url.find(kSeparator);
  if (end == std::string_view::npos) return {};
  std::string_view place = url.substr(end + kSeparator.size());
  if (place.ends_with('/')) place.remove_suffix(1);
  return {to_lower(url.substr(0, end)), std::string{place}};
}

Url::Query Url::parse_query(std::string_view text) {
  Query query;
  for (const std::string_view assignment : split(text, '&')) {
    const auto [name, value] = cut_at(assignment, '=');
    if (!trim(assignment).empty()) query.emplace_back(to_lower(name), value);
  }
  return query;
}

HostPort Url::host_and_port() const {
  try {
    return HostPort::parse(place);
  } catch (const Error&) {
    fail(Errc::kInvalidArgument,
         "{0} does not name a memory node; write {1}://HOST:PORT or {1}://[IPV6]:PORT, with a port "
         "up to 65535",
         quote(to_string()), scheme);
  }
}

}  // namespace pippin
