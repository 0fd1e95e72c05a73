#pragma once

#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <pippin/kv/store.h>

#include "base/random.h"

namespace pippin::test {

inline std::string random_bytes(Random& random, std::size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

/// Makes random calls on an empty store and on a map, which must answer alike.
inline void expect_a_map(const kv::Store& store, const std::vector<std::string>& keys, int calls) {
  Random random{1};
  std::map<std::string, std::string> model;
  for (int i = 0; i < calls; ++i) {
    const std::string& key = keys[random.below(keys.size())];
    const std::string value = random_bytes(random, random.below(2 << random.below(12)));
    const bool present = model.contains(key);
    switch (random.below(5)) {
      case 0: store.put(key, model[key] = value); break;
      case 1: ASSERT_EQ(store.insert(key, value), model.emplace(key, value).second); break;
      case 2: ASSERT_EQ(store.erase(key), model.erase(key) == 1); break;
      case 3:
        ASSERT_EQ(store.update(key, value), present);
        if (present) model[key] = value;
        break;
      default:
        store.modify(key, [&](auto old) { return std::string{old.value_or("")} + value; });
        model[key] += value;
    }
    ASSERT_EQ(store.get(key), model.contains(key) ? std::optional{model[key]} : std::nullopt);
  }
}

}  // namespace pippin::test
