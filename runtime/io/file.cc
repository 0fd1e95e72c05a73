#include <fcntl.h>
#include <sys/stat.h>

#include <pippin/runtime/blocking.h>
#include <pippin/runtime/file.h>

#include "base/fail.h"
#include "runtime/core.h"
#include "runtime/reactor.h"
#include "runtime/simulation.h"

namespace pippin {
namespace {

using runtime::IoRequest;

[[noreturn]] void fail_on_file(std::string_view action, const std::string& path, long number) {
  Errc code = Errc::kUnavailable;
  if (number == ENOENT || number == ENOTDIR) code = Errc::kNotFound;
  if (number == EACCES || number == EPERM || number == EROFS) code = Errc::kDenied;
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) code = Errc::kFull;
  if (number == EINVAL) code = Errc::kInvalidArgument;
  if (number == EBADF) {
    fail(Errc::kMisuse, "cannot {} {}: the File was moved from, or opened only for reading", action,
         quote(path));
  }
  fail(code, "cannot {} {}: {}", action, quote(path),
       runtime::io_failure(static_cast<int>(number)));
}

std::size_t perform_on_file(std::string_view action, const std::string& path, IoRequest request) {
  request.size = std::min(request.size, IoRequest::kLargestTransfer);
  // To io_uring, an offset of -1 would mean the file's own position.
  if (request.offset > INT64_MAX) fail_on_file(action, path, EINVAL);
  runtime::IoHistory none;
  const long result = runtime::Simulation::of_thread() != nullptr
                          ? request.attempt()
                          : runtime::Core::here().reactor().perform(request, none, sched::kNever);
  if (result < 0) fail_on_file(action, path, -result);
  return static_cast<std::size_t>(result);
}

}  // namespace

File File::open(const std::string& path, Mode mode) {
  if (path.find('\0') != std::string::npos) fail_on_file("open", path, EINVAL);
  int flags = mode == Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT;
  if (mode == Mode::kReplace) flags |= O_TRUNC;
  return run_blocking([&] {
    // Without O_NONBLOCK, opening a pipe would wait for its other end.
    File file{::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666), path};
    struct stat status {};
    if (file.fd_ < 0 || ::fstat(file.fd_, &status) != 0) fail_on_file("open", path, errno);
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
      fail(Errc::kInvalidArgument, "cannot open {}: it is no regular file or block device",
           quote(path));
    }
    ::fcntl(file.fd_, F_SETFL, flags);
    return file;
  });
}

File::File(File&& other) noexcept
    : fd_{std::exchange(other.fd_, -1)}, path_{std::move(other.path_)} {}

File& File::operator=(File other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (fd_ >= 0) ::close(fd_);
}

std::size_t File::read(std::uint64_t offset, std::span<char> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const std::size_t more = perform_on_file(
        "read", path_,
        {IoRequest::Kind::kReadFile, fd_, &into[done], into.size() - done, offset + done});
    if (more == 0) break;
    done += more;
  }
  return done;
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    done += perform_on_file("write", path_,
                            {IoRequest::Kind::kWriteFile, fd_, const_cast<char*>(&bytes[done]),
                             bytes.size() - done, offset + done});
  }
}

void File::sync() const { perform_on_file("sync", path_, {IoRequest::Kind::kSyncFile, fd_}); }

std::uint64_t File::size() const {
  const off_t end = ::lseek(fd_, 0, SEEK_END);
  if (end < 0) fail_on_file("measure", path_, errno);
  return static_cast<std::uint64_t>(end);
}

}  // namespace pippin
