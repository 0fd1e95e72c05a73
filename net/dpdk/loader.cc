#include <unistd.h>

#include "base/fail.h"
#include "base/shared_library.h"
#include "net/dpdk/device.h"
#include "net/dpdk/plug_in.h"

// From plug_in_image.S.
extern "C" const std::byte pippin_dpdk_plug_in[];  // NOLINT(*-avoid-c-arrays, *-identifier-naming)
extern "C" const std::uint64_t pippin_dpdk_plug_in_size;  // NOLINT(*-identifier-naming)

namespace pippin::net::dpdk {
namespace {

struct PlugIn {
  SharedLibrary library = SharedLibrary::from_memory(
      {&pippin_dpdk_plug_in[0], pippin_dpdk_plug_in_size}, "DPDK", "libdpdk-dev");
  PIPPIN_IMPORT(pippin_open_dpdk_device);
  pid_t process = ::getpid();
};

}  // namespace

const bool kIsBuiltIn = true;

std::unique_ptr<stack::Device> open_device(const stack::Settings& settings,
                                           std::span<const unsigned> nodes) {
  const auto& plug_in = loaded<PlugIn>();
  if (plug_in.process != ::getpid()) {
    fail(Errc::kMisuse,
         "the parent of this process has loaded DPDK, which does not survive fork; fork before "
         "the first UDP socket, or exec");
  }
  try {
    return std::unique_ptr<stack::Device>{plug_in.pippin_open_dpdk_device(settings, nodes)};
  } catch (const Error& error) {
    throw Error{code_of(error), error.what()};
  }
}

}  // namespace pippin::net::dpdk
