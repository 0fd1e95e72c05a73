#include "base/files/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/files/messages.h"

namespace pippin::apps {

OutputFile::OutputFile(Kind kind, std::string path) : kind_{kind}, path_{std::move(path)} {
  namespace files = std::filesystem;
  std::error_code ignored;
  const files::file_status status = files::status(path_, ignored);
  const files::path tried = files::exists(status)
                                ? files::path{path_}
                                : files::absolute(path_, ignored).parent_path() / "";
  errno = EISDIR;
  if (files::is_directory(status) || ::access(tried.c_str(), W_OK) != 0) {
    refuse("cannot create the {} {}: {}", kind.name, quote(path_), describe_errno(errno));
  }
  if (!files::is_regular_file(status)) return;
  std::string start(256, '\0');
  const bool is_empty = std::ifstream{path_}.read(start.data(), std::ssize(start)).gcount() == 0;
  if (!is_empty && start.find(kind.magic) == std::string::npos) {
    refuse("{0} exists and is not a {1}; give --{1} another file", quote(path_), kind.name);
  }
}

void OutputFile::write(FunctionRef<void(std::ostream&)> fill) const {
  std::ofstream out{path_, std::ios::binary};
  fill(out);
  out.close();
  if (out) return;
  fail(Errc::kUnavailable, "cannot write the {} {}: {}", kind_.name, quote(path_),
       describe_errno(errno));
}

}  // namespace pippin::apps
