#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pippin::apps {

struct NicSetup {
  std::string nic;
  std::string driver;
  std::optional<std::uint64_t> huge_pages;  ///< In bytes.
  bool restore = false;
  bool force = false;
  bool dry_run = false;
};

/// Checks all that it can, and then makes the changes, printing each as a shell command.
void set_up_nic(const NicSetup& setup);

}  // namespace pippin::apps
