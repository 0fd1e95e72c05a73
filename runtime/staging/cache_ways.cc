#include "runtime/staging/cache_ways.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/log.h"

namespace pippin::runtime {
namespace {

void tell_resctrl(const std::filesystem::path& file, const std::string& line) {
  std::ofstream out{file};
  if (!(out << line << '\n').flush())
    log("cannot write {} to {}: {}", quote(line), file.string(), describe_errno(errno));
}

}  // namespace

CacheWays::CacheWays(const std::filesystem::path& root)
    : root_{root}, group_{root / fmt::format("pippin-{}", ::getpid())} {
  std::uint64_t mask = 0;
  std::ifstream{root / "info/L3/cbm_mask"} >> std::hex >> mask;
  std::ifstream{root / "info/L3/min_cbm_bits"} >> fewest_;
  std::ifstream schemata{root / "schemata"};
  for (std::string line; std::getline(schemata, line);) {  // As `L3:0=7ff;1=7ff`.
    if (!trim(line).starts_with("L3:")) continue;
    for (const std::string_view cache : split(trim(line).substr(3), ';'))
      caches_.emplace_back(cache.substr(0, cache.find('=')));
  }
  if (mask == 0 || caches_.empty()) return;

  std::error_code refusal;
  std::filesystem::create_directory(group_, refusal);
  if (refusal) {
    log("the cache is not partitioned: cannot make {}: {}", group_.string(), refusal.message());
  } else {
    count_ = static_cast<unsigned>(std::popcount(mask));
  }
}

CacheWays::~CacheWays() {
  if (count_ != 0) ::rmdir(group_.c_str());
}

void CacheWays::allow(unsigned ways) const {
  const unsigned allowed = ways == 0 ? count_ : std::min(std::max(ways, fewest_), count_);
  std::string line = "L3";
  for (const std::string& cache : caches_) {
    line += fmt::format("{}{}={:x}", &cache == caches_.data() ? ':' : ';', cache,
                        UINT64_MAX >> (64 - allowed));
  }
  tell_resctrl(group_ / "schemata", line);
}

void CacheWays::place(pid_t thread, bool is_inside) const {
  tell_resctrl((is_inside ? group_ : root_) / "tasks", std::to_string(thread));
}

}  // namespace pippin::runtime
