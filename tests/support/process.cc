#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace pippin::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

std::string contents_of(const FileDescriptor& file) {
  std::string text;
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t size =
        ::pread(file.get(), chunk.data(), chunk.size(), static_cast<off_t>(text.size()));
    if (size <= 0) return text;
    text.append(chunk.data(), static_cast<std::size_t>(size));
  }
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  return pointers;
}

}  // namespace

Process::Process(const std::vector<std::string>& command,
                 const std::vector<std::string>& environment)
    : out_{::memfd_create("out", MFD_CLOEXEC)}, err_{::memfd_create("err", MFD_CLOEXEC)} {
  std::vector<char*> arguments = pointers_to(command);
  arguments.push_back(nullptr);
  std::vector<char*> variables = pointers_to(environment);
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view inherited{*each};
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    const auto replaces = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(environment, replaces)) variables.push_back(*each);
  }
  variables.push_back(nullptr);

  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error{"cannot fork"};
  if (pid_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  ::execvpe(arguments.front(), arguments.data(), variables.data());
  ::_exit(127);
}

Process::~Process() {
  if (has_ended()) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (status_ < 0) ::kill(pid_, number);
}

bool Process::has_ended() {
  int status = 0;
  if (status_ < 0 && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_ >= 0;
}

std::string Process::await_line(std::string_view text, std::chrono::seconds patience) {
  for (const auto deadline = steady_clock::now() + patience;; std::this_thread::sleep_for(2ms)) {
    const bool last_chance = has_ended() || steady_clock::now() > deadline;
    for (const std::string& output : {contents_of(out_), contents_of(err_)}) {
      const std::size_t start = output.find(text);
      const std::size_t end = output.find('\n', start);
      if (end != std::string::npos) {
        return output.substr(start + text.size(), end - start - text.size());
      }
    }
    if (last_chance) {
      throw std::runtime_error{"the process did not print \"" + std::string{text} + "\", but:\n" +
                               contents_of(out_) + contents_of(err_)};
    }
  }
}

Outcome Process::wait(std::chrono::seconds patience) {
  for (const auto deadline = steady_clock::now() + patience; !has_ended();) {
    if (steady_clock::now() > deadline) {
      throw std::runtime_error{"the process did not end; it printed:\n" + contents_of(out_) +
                               contents_of(err_)};
    }
    std::this_thread::sleep_for(2ms);
  }
  return {status_, contents_of(out_), contents_of(err_)};
}

std::vector<std::string> pippin_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), build_path("pippin"));
  return arguments;
}

Outcome run_pippin(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& environment) {
  return Process{pippin_command(arguments), environment}.wait();
}

std::string contents_of(const std::string& path) {
  std::stringstream text;
  text << std::ifstream{path, std::ios::binary}.rdbuf();
  return text.str();
}

std::string source_path(std::string_view relative) {
  return PIPPIN_SOURCE_ROOT "/" + std::string{relative};
}

std::string build_path(std::string_view relative) {
  return PIPPIN_BUILD_ROOT "/" + std::string{relative};
}

}  // namespace pippin::test
