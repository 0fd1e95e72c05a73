#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/fork_guard.h"

namespace pippin {

/// A shared library that is loaded when it is first needed, so that a program which never uses it
/// starts faster, and runs where it is not installed. It stays loaded until the process ends.
///
/// Every call throws `Errc::kUnavailable` with the loader's reason.
class SharedLibrary {
 public:
  /// `what` names the library in a message, and `package` is Debian's package of it.
  SharedLibrary(const std::string& file, std::string_view what, std::string_view package);

  /// The same for the contents of a shared object that the program carries in itself.
  static SharedLibrary from_memory(Bytes image, std::string_view what, std::string_view package);

  /// Loads the same file again, as another library with its own variables.
  SharedLibrary load_copy() const;

  void* find(const char* symbol) const;

 private:
  [[noreturn]] void fail_to_load(std::string_view reason) const;

  std::string what_;
  std::string package_;
  void* handle_;
};

/// Declares a member that points to the C function or variable `name`, in a struct whose first
/// member is a `SharedLibrary` called `library`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PIPPIN_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(#name))
// NOLINTEND(bugprone-macro-parentheses)

/// The process's only instance of a struct of `PIPPIN_IMPORT` members. The first call that does not
/// throw creates it.
template <class Functions>
const Functions& loaded() {
  return once([] { return Functions{}; });
}

}  // namespace pippin
