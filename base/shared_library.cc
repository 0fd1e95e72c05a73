#include "base/shared_library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "base/fail.h"
#include "base/file_descriptor.h"

namespace pippin {

SharedLibrary::SharedLibrary(const std::string& file, std::string_view what,
                             std::string_view package)
    : what_{what}, package_{package}, handle_{::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)} {
  if (handle_ == nullptr) fail_to_load(::dlerror());  // NOLINT(concurrency-mt-unsafe)
}

SharedLibrary SharedLibrary::from_memory(Bytes image, std::string_view what,
                                         std::string_view package) {
  FileDescriptor file{::memfd_create("pippin-plug-in", MFD_CLOEXEC)};
  if (!file || std::cmp_not_equal(::write(file.get(), image.data(), image.size()), image.size())) {
    fail(Errc::kUnavailable, "cannot load {}: {}; check ulimit -f and -n", what,
         describe_errno(errno));
  }
  // Resolve /proc/self, because a debugger opens the same path, and there it would mean the
  // debugger.
  std::error_code error;
  const std::filesystem::path process = std::filesystem::canonical("/proc/self", error);
  if (error) fail(Errc::kUnavailable, "cannot load {} without /proc; mount it", what);
  SharedLibrary library{process / "fd" / std::to_string(file.get()), what, package};
  // Keep the descriptor open. The loader identifies a library by its path, so no other library may
  // get the same descriptor number.
  file.release();
  return library;
}

SharedLibrary SharedLibrary::load_copy() const {
  const link_map* original = nullptr;
  ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&original));
  std::ostringstream image;
  image << std::ifstream{original->l_name, std::ios::binary}.rdbuf();
  return from_memory(std::as_bytes(std::span{image.view()}), what_, package_);
}

void* SharedLibrary::find(const char* symbol) const {
  void* const address = ::dlsym(handle_, symbol);
  if (address == nullptr) fail_to_load(fmt::format("it is too old to have {}", symbol));
  return address;
}

void SharedLibrary::fail_to_load(std::string_view reason) const {
  fail(Errc::kUnavailable, "cannot load {}: {}; install it (on Debian: apt install {})", what_,
       reason, package_);
}

}  // namespace pippin
