#include "net/stack/settings.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "base/url.h"

namespace pippin::net::stack {
namespace {

[[noreturn]] void refuse_setting(std::string_view name, std::string_view value,
                                 std::string_view wanted) {
  fail(Errc::kInvalidArgument, "dpdk://: {} cannot be {}; write {}", name, quote(value), wanted);
}

Ip parse_host_ip(std::string_view name, std::string_view text) {
  Ip ip = 0;
  const bool is_ip = text.find('\0') == std::string_view::npos &&
                     ::inet_pton(AF_INET, std::string{text}.c_str(), &ip) == 1;
  const auto first = static_cast<std::uint8_t>(ip);
  if (is_ip && first != 0 && first != 127 && first < 224) return ip;
  refuse_setting(name, text, "a host's IPv4 address, such as 192.0.2.2");
}

Mac parse_mac(std::string_view text) {
  Mac mac{};
  const std::vector<std::string_view> parts = split(text, ':');
  bool is_sound = parts.size() == mac.size();
  for (std::size_t i = 0; is_sound && i < mac.size(); ++i) {
    const char* const end = parts[i].data() + parts[i].size();
    const auto [rest, error] = std::from_chars(parts[i].data(), end, mac[i], 16);
    is_sound = error == std::errc{} && rest == end;
  }
  if (!is_sound) refuse_setting("a neighbour's MAC address", text, "IP@02:00:00:00:00:01");
  return mac;
}

unsigned parse_in_range(std::string_view name, std::string_view text, unsigned least,
                        unsigned most) {
  const std::optional<unsigned> number = parse_integer<unsigned>(text);
  if (number && *number >= least && *number <= most) return *number;
  refuse_setting(name, text, fmt::format("a number from {} to {}", least, most));
}

void apply(Settings& settings, const std::string& name, std::string_view value) {
  if (name == "address") {
    const auto [ip, bits] = cut_at(value, '/');
    if (bits.empty()) refuse_setting(name, value, "it with its prefix, such as 192.0.2.2/24");
    settings.address = parse_host_ip(name, ip);
    settings.mask = htonl(UINT32_MAX << (32 - parse_in_range("a prefix", bits, 1, 32)));
  } else if (name == "gateway") {
    settings.gateway = parse_host_ip(name, value);
  } else if (name == "mtu") {
    settings.mtu = parse_in_range(name, value, 576, 9'000);
    settings.is_mtu_given = true;
  } else if (name == "neighbour" || name == "neighbor") {
    const auto [ip, mac] = cut_at(value, '@');
    settings.neighbours[parse_host_ip(name, ip)] = parse_mac(mac);
  } else if (name == "offloads") {
    if (to_lower(value) != "on" && to_lower(value) != "off")
      refuse_setting(name, value, "on or off");
    settings.offloads = to_lower(value) == "on";
  } else if (name == "nap_us") {
    settings.nap = std::chrono::microseconds{parse_in_range(name, value, 0, 10'000)};
  } else {
    fail(Errc::kInvalidArgument,
         "dpdk:// has no setting {}; it has address, gateway, mtu, neighbour, offloads and nap_us",
         quote(name));
  }
}

}  // namespace

std::optional<Settings> Settings::parse(std::string_view text) {
  constexpr std::string_view kForm = "kernel, or dpdk://DEVICE?address=IP/PREFIX";
  text = trim(text);
  if (text.empty() || to_lower(text) == "kernel") return std::nullopt;
  const Url url = Url::parse(text);
  if (url.scheme != "dpdk") {
    fail(Errc::kInvalidArgument, "{} names no kind of UDP; write {}", quote(text), kForm);
  }
  Settings settings;
  for (const std::string_view device : split(url.path(), '+'))
    settings.devices.emplace_back(trim(device));
  for (const auto& [name, value] : Url::parse_query(url.query())) apply(settings, name, value);
  if (std::ranges::count(settings.devices, "") != 0 || settings.address == 0) {
    fail(Errc::kInvalidArgument, "{} lacks {}; write {}", quote(text),
         settings.address == 0 ? "an address" : "a device", kForm);
  }
  if (settings.devices.size() > kMostPorts) {
    fail(Errc::kInvalidArgument, "dpdk:// takes up to {} devices", kMostPorts);
  }
  if (settings.is_broadcast(settings.address)) {
    refuse_setting("address", text_of(settings.address), "another than its network's broadcast");
  }
  if (settings.gateway != 0 &&
      (settings.gateway == settings.address || !settings.is_on_link(settings.gateway)))
    refuse_setting("gateway", text_of(settings.gateway),
                   "a router's address on the stack's network");
  return settings;
}

std::string text_of(Ip ip) {
  return fmt::format("{}.{}.{}.{}", ip & 255, ip >> 8 & 255, ip >> 16 & 255, ip >> 24);
}

}  // namespace pippin::net::stack
