// Any text is either refused as bad input, or is an address that reads back the same.

#include <cstdlib>
#include <optional>

#include "rdma/fabric.h"
#include "rdma/open/fabrics.h"
#include "rdma/sim/settings.h"

using pippin::HostPort;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view text{data, size};
  std::optional<HostPort> address;
  try {
    if (const std::size_t mark = text.find('?'); mark != std::string_view::npos) {
      pippin::rdma::sim::Settings::parse(text.substr(mark + 1));
    }
    if (text.starts_with("unix:")) {
      const auto local = pippin::net::Address::resolve(text);
      if (pippin::net::Address::resolve(local.front().to_string()) != local) std::abort();
      return 0;
    }
    const bool is_url = text.find("://") != std::string_view::npos;
    address =
        HostPort::parse(is_url ? pippin::rdma::parse_fabric_url(text).place : std::string{text});
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kInvalidArgument) throw;
    return 0;
  }
  const HostPort again = HostPort::parse(address->to_string());
  if (again.host != address->host || again.port != address->port) std::abort();
  return 0;
}
