#include "apps/ycsb/driver/progress.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include <fmt/format.h>

#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kRedrawInterval{200};

}  // namespace

Progress::Progress(const Driver& driver, Stage stage, std::optional<Duration> status_interval)
    : driver_{driver},
      stage_{name_of(stage)},
      status_interval_{status_interval},
      redraws_{!status_interval && ::isatty(STDERR_FILENO) == 1} {}

Progress::~Progress() {
  if (redraws_) show_progress("");
}

void Progress::update() {
  if (!redraws_ && !status_interval_) return;
  if (Clock::now() - shown_at_ < status_interval_.value_or(kRedrawInterval)) return;

  const std::uint64_t done = driver_.completed();
  const Time now = Clock::now();
  const double rate = static_cast<double>(done - std::exchange(shown_, done)) /
                      Seconds{now - std::exchange(shown_at_, now)}.count();
  const std::uint64_t planned = driver_.planned();
  const std::string line =
      fmt::format("{} {:.0f} sec: {} operations{}; {:.0f} current ops/sec", stage_,
                  Seconds{now - started_}.count(), done,
                  planned == 0 ? "" : fmt::format(" ({}%)", 100 * done / planned), rate);
  if (redraws_) return show_progress(line);
  std::cerr << line + '\n';
}

void Progress::finish(const Result& result) const {
  if (!status_interval_) return;
  std::cerr << fmt::format("{} done: {} operations in {:.3f} sec\n", stage_,
                           result.overall().operations(), Seconds{result.elapsed}.count());
}

}  // namespace pippin::ycsb
