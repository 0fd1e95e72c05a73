#pragma once

// GCC and clang announce their sanitizers differently.
#ifdef __has_feature
#define PIPPIN_HAS_FEATURE(name) __has_feature(name)
#else
#define PIPPIN_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || PIPPIN_HAS_FEATURE(address_sanitizer)
#define PIPPIN_ASAN 1
#endif

#if defined(__SANITIZE_THREAD__) || PIPPIN_HAS_FEATURE(thread_sanitizer)
#define PIPPIN_TSAN 1
#endif
