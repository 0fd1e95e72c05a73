#pragma once

#include <algorithm>
#include <cstdint>

#include "kv/sync/key_notes.h"

namespace pippin::kv {

/// CIDER's choice between optimistic and queued writes: a core queues for a key while the key has
/// credits, which it earns by being contended. The table has a fixed size, and forgetting a key
/// only costs a few lost CAS operations.
class Credits {
 public:
  bool has_any(const Key& key) {
    const Account& account = notes_.place_of(key);
    return account.credits != 0 && account.tag == Notes::tag_of(key);
  }

  /// Spends one of the key's credits, if it has any.
  bool spend(const Key& key) {
    if (!has_any(key)) [[likely]]
      return false;
    --notes_.place_of(key).credits;
    return true;
  }

  /// Grants credits to a key once two writes in a row have each lost at least two CAS operations.
  void note_optimistic_write(const Key& key, unsigned losses) {
    constexpr unsigned kTroubled = 2;
    Account& account = notes_.place_of(key);
    const bool was_troubled = account.troubled && account.tag == Notes::tag_of(key);
    if (losses < kTroubled) [[likely]] {
      if (was_troubled) account.troubled = false;
    } else if (was_troubled) {
      grant(key);
    } else if (account.credits == 0) {
      account = {.tag = Notes::tag_of(key), .troubled = true};
    }
  }

  void grant(const Key& key) {
    notes_.place_of(key) = {.tag = Notes::tag_of(key), .credits = kGrant};
  }

  /// A write that met other writers in the queue earns more credits than it spent. A write that was
  /// alone there halves the key's remaining credits.
  void note_queued_write(const Key& key, bool had_company) {
    Account& account = notes_.place_of(key);
    if (account.tag != Notes::tag_of(key)) return;
    account.credits = static_cast<std::uint8_t>(had_company ? std::min(account.credits + 2, 255)
                                                            : account.credits / 2);
  }

 private:
  static constexpr std::uint8_t kGrant = 36;

  struct Account {
    std::uint16_t tag = 0;
    std::uint8_t credits = 0;
    bool troubled = false;
  };

  using Notes = KeyNotes<Account>;

  Notes notes_;
};

}  // namespace pippin::kv
