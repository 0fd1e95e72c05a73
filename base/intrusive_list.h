#pragma once

#include <boost/intrusive/list.hpp>

namespace pippin {

/// Derive from this to be in one `IntrusiveList` at a time. The destructor unlinks the object.
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T>
using IntrusiveList = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

}  // namespace pippin
