#include "base/files/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <filesystem>

#include "base/fail.h"

namespace pippin {

FileDescriptor lock_data_folder(const std::string& path, std::string_view remedy) {
  std::error_code unmade;
  std::filesystem::create_directories(path, unmade);
  FileDescriptor folder{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!folder) {
    fail(Errc::kInvalidArgument, "cannot open the data directory {}: {}", quote(path),
         describe_errno(errno == ENOENT && unmade ? unmade.value() : errno));
  }
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    fail(Errc::kUnavailable, "the data directory {} is in use; {}", quote(path), remedy);
  }
  return folder;
}

}  // namespace pippin
