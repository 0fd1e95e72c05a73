#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include <pippin/fs/file_system.h>

#include "apps/bench/suite.h"
#include "base/fail.h"
#include "base/file_descriptor.h"

namespace pippin::bench {
namespace {

struct FilesArguments : CommonArguments {
  std::string data_dir;
  std::string agent;
  std::string kernel;
  std::vector<std::string> works{"sequential", "random", "fsync", "fileserver", "mailserver"};
  std::uint64_t bytes = 256 * kMiB;
  std::uint64_t files = 100'000;
  std::uint64_t zeros = 0;
  fs::Options options;
};

/// The kernel's file system, wrapped in the subset of the `fs::FileSystem` interface that the
/// workloads use.
class KernelFiles {
 public:
  struct File {
    void write(std::uint64_t offset, std::string_view bytes) const {
      check(::pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
            std::ssize(bytes));
    }
    void append(std::string_view bytes) const {
      write(static_cast<std::uint64_t>(::lseek(fd.get(), 0, SEEK_END)), bytes);
    }
    void read(std::uint64_t offset, std::span<char> into) const {
      check(::pread(fd.get(), into.data(), into.size(), static_cast<off_t>(offset)) >= 0);
    }
    void sync() const { check(::fdatasync(fd.get()) == 0); }

    FileDescriptor fd;
  };

  explicit KernelFiles(const std::string& folder)
      : root_{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)} {
    check(static_cast<bool>(root_));
  }

  File open_file(const std::string& path, int flags) const {
    File file{FileDescriptor{::openat(root_.get(), path.c_str(), flags | O_CLOEXEC, 0644)}};
    check(static_cast<bool>(file.fd));
    return file;
  }
  void make_directory(const std::string& path) const {
    check(::mkdirat(root_.get(), path.c_str(), 0755) == 0);
  }
  void remove(const std::string& path) const {
    check(::unlinkat(root_.get(), path.c_str(), 0) == 0);
  }
  void remove_directory(const std::string& path) const {
    check(::unlinkat(root_.get(), path.c_str(), AT_REMOVEDIR) == 0);
  }
  bool status(const std::string& path) const {
    struct stat found {};
    return ::fstatat(root_.get(), path.c_str(), &found, 0) == 0;
  }
  void sync() const { check(::syncfs(root_.get()) == 0); }

 private:
  static void check(bool has_succeeded) {
    if (!has_succeeded) fail(Errc::kFailed, "--kernel: {}", describe_errno(errno));
  }

  FileDescriptor root_;
};

double own_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

template <class Files>
class FileWorks {
 public:
  FileWorks(const Files& files, const FilesArguments& arguments, Sheet& sheet)
      : files_{files}, arguments_{arguments}, sheet_{sheet} {
    for (std::size_t at = 0; at < noise_.size(); ++at)
      noise_[at] =
          at % kPage * 100 < arguments.zeros * kPage ? '\0' : static_cast<char>(random_.next());
  }

  /// Runs one workload, and removes the files that it created.
  void run(const std::string& work) {
    work_ = work;
    files_.make_directory(folder_);
    if (work == "fileserver" || work == "mailserver") {
      serve(work == "mailserver");
    } else if (work == "files" || work == "directory") {
      make_many(work == "files" ? 1'000 : arguments_.files);
    } else {
      write_one();
      files_.remove(path_of(0));
    }
    files_.remove_directory(folder_);
    files_.sync();
  }

 private:
  static constexpr std::size_t kPage = 4 * kKiB;

  std::string path_of(std::uint64_t number) const { return fmt::format("{}/{}", folder_, number); }
  std::string_view some(std::size_t size) {
    next_page_ = (next_page_ + divide_up(size, kPage)) % (kMiB / kPage);
    return std::string_view{noise_}.substr(next_page_ * kPage, size);
  }

  /// The elapsed time includes a final sync. The CPU time does not, since the kernel would do that
  /// work on other threads.
  template <class Step>
  void measure(std::uint64_t count, Step step) {
    const auto result = std::make_unique<Measurement>();
    const std::uint64_t sample_every = count == 0 ? 1 : 64;
    const double cpu_before = own_cpu_seconds();
    const Time start = Clock::now();
    for (std::uint64_t& done = result->operations;
         count != 0 ? done < count : Clock::now() < start + arguments_.window; ++done) {
      const Time before = done % sample_every == 0 ? Clock::now() : Time{};
      step(done);
      if (done % sample_every == 0) result->record(Clock::now() - before);
    }
    const double cpu = own_cpu_seconds() - cpu_before;
    files_.sync();
    result->seconds = seconds_in(Clock::now() - start);
    sheet_.add({{"work", work_}}, *result,
               {{"ops_per_cpu_second", static_cast<double>(result->operations) / cpu}});
  }

  void write_one() {
    const auto file = files_.open_file(path_of(0), O_RDWR | O_CREAT);
    const std::uint64_t pages = divide_up(arguments_.bytes, kPage);
    if (work_ == "sequential")
      return measure(pages, [&](std::uint64_t page) { file.write(page * kPage, some(kPage)); });
    if (work_ == "fsync") {
      return measure(0, [&](std::uint64_t turn) {
        file.write(turn % pages * kPage, some(kPage));
        file.sync();
      });
    }
    for (std::uint64_t page = 0; page < pages; ++page) file.write(page * kPage, some(kPage));
    files_.sync();
    measure(pages, [&](std::uint64_t) { file.write(random_.below(pages) * kPage, some(kPage)); });
  }

  /// Creates all the files, looks up as many at random, and then removes them all.
  void make_many(std::uint64_t in_each) {
    const std::uint64_t count = arguments_.files;
    const auto path = [&](std::uint64_t number) {
      return fmt::format("{}/{}/{}", folder_, number / in_each, number);
    };
    for (std::uint64_t i = 0; i < divide_up(count, in_each); ++i) files_.make_directory(path_of(i));
    measure(3 * count, [&](std::uint64_t turn) {
      if (turn < count) return void(files_.open_file(path(turn), O_WRONLY | O_CREAT));
      if (turn >= 2 * count) return files_.remove(path(turn - 2 * count));
      if (!files_.status(path(random_.below(count)))) fail(Errc::kCorrupt, "a file has gone");
    });
    for (std::uint64_t i = 0; i < divide_up(count, in_each); ++i)
      files_.remove_directory(path_of(i));
  }

  /// Modeled on Filebench's fileserver and mail server workloads: replace a file, append to a file,
  /// and read a whole file. Mail files are small, and are synced after each write.
  void serve(bool is_mail) {
    constexpr std::uint64_t kFiles = 500;
    const std::size_t mean = is_mail ? 16 * kKiB : 128 * kKiB;
    std::string read(4 * mean, '\0');
    const auto add_to = [&](std::uint64_t number, std::size_t size) {
      const auto file = files_.open_file(path_of(number), O_WRONLY | O_CREAT);
      file.append(some(1 + random_.below(2 * size)));
      if (is_mail) file.sync();
    };
    for (std::uint64_t number = 0; number < kFiles; ++number)
      files_.open_file(path_of(number), O_WRONLY | O_CREAT).append(some(mean));
    files_.sync();
    measure(0, [&](std::uint64_t turn) {
      const std::uint64_t number = random_.below(kFiles);
      if (turn % 3 == 2) return void(files_.open_file(path_of(number), O_RDONLY).read(0, read));
      if (turn % 3 == 0) files_.remove(path_of(number));
      add_to(number, turn % 3 == 0 ? mean : 16 * kKiB);
    });
    for (std::uint64_t number = 0; number < kFiles; ++number) files_.remove(path_of(number));
  }

  const Files& files_;
  const FilesArguments& arguments_;
  Sheet& sheet_;
  std::string work_;
  Random random_{1};
  std::string folder_ = fmt::format("pippin-bench-{:x}", random_word());
  std::string noise_ = std::string(2 * kMiB, '\0');
  std::size_t next_page_ = 0;
};

void measure_files(const FilesArguments& arguments, Sheet& sheet) {
  const auto run_all = [&]<class Files>(const Files& files) {
    for (const std::string& work : arguments.works)
      FileWorks<Files>{files, arguments, sheet}.run(work);
  };
  if (!arguments.kernel.empty()) return run_all(KernelFiles{arguments.kernel});
  run_all(arguments.agent.empty() ? fs::FileSystem::open(arguments.data_dir, arguments.options)
                                  : fs::FileSystem::connect(arguments.agent, arguments.options));
}

}  // namespace

void add_fs_suite(CLI::App& suites) {
  static constexpr std::array<std::string_view, 7> kWorks{
      "sequential", "random", "fsync", "fileserver", "mailserver", "files", "directory"};
  const auto arguments = std::make_shared<FilesArguments>();
  arguments->window = std::chrono::seconds{2};
  CLI::App& command = *suites.add_subcommand("fs", "The file system's library, or the kernel's");
  arguments->add_flags(command);
  command.add_option("--agent", arguments->agent, "A running agent")->type_name("URL");
  command
      .add_option("--data-dir", arguments->data_dir,
                  "Or a data directory, with the agent on the same core")
      ->type_name("DIR");
  command.add_option("--kernel", arguments->kernel, "Or a directory, by system calls")
      ->type_name("DIR");
  add_list(
      command, "--work",
      "Of sequential, random, fsync, fileserver, mailserver, files and directory (the first five)",
      arguments->works, [](std::string_view text) { return choose("--work", text, kWorks); });
  apps::add_size_flag(command, "--bytes", arguments->bytes,
                      "The size of the file that is written (256MiB)");
  apps::add_number_flag(command, "--files", "For files and directory (100000)", {1, 100'000'000},
                        [arguments](std::uint64_t count) { arguments->files = count; });
  apps::add_number_flag(command, "--zeros",
                        "The per cent of each block that is zeros; the rest is random (0)",
                        {0, 100}, [arguments](std::uint64_t count) { arguments->zeros = count; });
  command
      .add_option("--listen", arguments->options.listen,
                  "For an agent on another host: where it fetches the log")
      ->type_name("URL");
  apps::add_fabric_flags(command, arguments->options.fabric);
  command.callback([arguments] {
    if (std::ranges::count(std::array{arguments->agent, arguments->data_dir, arguments->kernel},
                           "") != 2)
      fail(Errc::kInvalidArgument, "give one of --agent, --data-dir and --kernel");
    Sheet sheet{"fs"};
    sheet.fill_and_print(arguments->json, [&] {
      run({.cores = 1, .pin = false, .stop_on_signal = true, .stall_threshold = {}},
          [&] { measure_files(*arguments, sheet); });
    });
  });
}

}  // namespace pippin::bench
