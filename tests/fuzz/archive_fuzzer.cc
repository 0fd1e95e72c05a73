// A dump of any bytes is refused, or read to its end. They are tried as the whole file, and as a
// block with a sum that is right.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include <pippin/pippin.h>

#include "kv/store/dump.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string path = "/dev/shm/pippin-fuzz-" + std::to_string(::getpid());
  if (size % 2 == 0) {
    std::ofstream{path, std::ios::binary} << std::string{"PIPNDUMP\1\0\0\0\0\0\0\0", 16}
                                          << std::string_view{data, size};
  } else {
    pippin::ArchiveWriter file{path, {"PIPNDUMP", 1 + size / 2 % 2, "a dump"}};
    file.add({data + 1, size - 1});
    file.commit();
  }
  try {
    static const pippin::EmbeddedRuntime kRuntime{{.cores = 1, .pin = false}};
    kRuntime
        .submit(0,
                [&] {
                  pippin::kv::check_dump(*pippin::kv::SnapshotFolder::of_directory(""), path, "");
                })
        .get();
  } catch (const pippin::Error& error) {
    if (error.code() != pippin::Errc::kCorrupt && error.code() != pippin::Errc::kNotFound) throw;
  }
  std::filesystem::remove(path);
  return 0;
}
