#pragma once

#include <string>
#include <string_view>

#include "base/file_descriptor.h"

namespace pippin {

/// Opens a data directory, creating it if necessary, and locks it exclusively for as long as the
/// returned descriptor is open. If it is locked already, throws `Errc::kUnavailable`, with `remedy`
/// in the message.
FileDescriptor lock_data_folder(const std::string& path, std::string_view remedy);

}  // namespace pippin
