#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <pippin/kv/keys.h>

namespace pippin::kv {

class Store;

/// A list of operations that `Store::run` carries out in order, as if each call began when the one
/// before had returned. They share round trips, and other clients' operations may come between
/// them.
///
/// A pipeline copies the keys and values that it is given. Once it has grown, filling it again
/// after `clear` allocates nothing. None of its own calls parks. Adding to a pipeline or running it
/// while it runs throws `Errc::kMisuse`.
class Pipeline {
 public:
  struct Result {
    /// For `get`, whether the key is present. For the others, what the call of `Store` returns, or
    /// true.
    bool ok = false;
    std::string value;     ///< What a `get` has found.
    std::int64_t sum = 0;  ///< What an `add` returns.
  };

  Pipeline();
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  // Each appends the operation of `Store` with the same name, and returns its position. Each throws
  // `Errc::kInvalidArgument` for a key, value or time to live that is too long.
  std::size_t get(std::string_view key);
  std::size_t put(std::string_view key, std::string_view value, Ttl ttl = {});
  std::size_t update(std::string_view key, std::string_view value, Ttl ttl = {});
  std::size_t insert(std::string_view key, std::string_view value, Ttl ttl = {});
  std::size_t add(std::string_view key, std::int64_t amount);
  std::size_t expire(std::string_view key, Ttl ttl);
  std::size_t erase(std::string_view key);

  std::size_t size() const noexcept;
  void clear() noexcept;

  /// How many operations the last run has completed. After `Errc::kOutcomeUnknown`, any number of
  /// the following ones may have taken effect too. A run that outlasts its `with_timeout`
  /// leaves the pipeline empty.
  std::size_t done() const noexcept;

  /// Throws `Errc::kMisuse` unless `position` is below `done()`.
  const Result& operator[](std::size_t position) const;

 private:
  friend Store;
  struct State;

  State& state();

  std::shared_ptr<State> state_;
};

}  // namespace pippin::kv
