#pragma once

#include <string>
#include <string_view>

#include "base/file_descriptor.h"

namespace pippin {

/// Opens a data directory, which it makes if need be, and has it alone for as long as the result
/// is open. Throws `Errc::kUnavailable`, with `remedy`, if it is taken.
FileDescriptor lock_data_folder(const std::string& path, std::string_view remedy);

}  // namespace pippin
