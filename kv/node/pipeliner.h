#pragma once

#include <deque>

#include "kv/access/batch_lookup.h"
#include "kv/node/client.h"

namespace pippin::kv {

/// Carries out a sequence of one caller's gets and puts on one node, in order and in shared round
/// trips.
///
/// It looks all the keys up, drafts all the new records, and takes tentative slots for the new
/// keys. None of that is visible. Then it makes one swap for each step, in order: a put's commits
/// it, and a get's checks that the slot still has the word that was read. The first swap that fails
/// ends the run. Its step is never absorbed, since the winner may have come before the previous
/// step.
class Pipeliner {
 public:
  static constexpr std::size_t kMostSteps = Index::kMostLinks;
  /// A put of a longer value ends a run. So does a get of a record that is longer.
  static constexpr std::size_t kLongestPut = RecordCopy::kLongestGuess;

  enum class Use : std::uint8_t {
    kNone,  ///< The step has no key.
    kGet,
    kGetFirst,  ///< A get, after which the step may write.
    kPut,
    kOther,
  };

  struct Step {
    std::string_view key{};
    Use use = Use::kNone;
    std::string_view value{};  ///< Of a put, as is the expiry.
    Expiry expiry = 0;
  };

  explicit Pipeliner(Client& client) : client_{client}, context_{client.context()} {}

  /// Carries out some of the gets and puts at the start of `steps`, and returns how many. The
  /// caller should make the next step in the ordinary way. Parks.
  std::size_t run(std::span<const Step> steps);

  /// Reads the keys as they all were at one moment, or returns false. Parks.
  bool get_at_once(std::span<const std::string_view> keys);

  /// Throws `Errc::kOutcomeUnknown` for a step that was sent together with a put when the
  /// connection failed.
  void check(std::size_t step) const {
    if (step >= first_failed_) [[unlikely]]
      throw Error{Errc::kOutcomeUnknown, failure_};
  }

  /// What a get has found. The view lasts until the next call of `run` or `warm`.
  ValueView view(std::size_t step) const {
    const std::byte* const record = plans_[step].record;
    return record != nullptr ? ValueView::of(RecordView{record}) : ValueView{};
  }

  /// Brings the keys' slots into the address cache or the CPU's, for ordinary operations. Parks.
  void warm(std::span<const Step> steps);

 private:
  struct Plan {
    enum class Kind : std::uint8_t { kGet, kGetAbsent, kOverwrite, kInsert };
    Kind kind = Kind::kGet;
    const std::byte* record = nullptr;  ///< What the key holds after the step.
    Draft* draft = nullptr;
  };

  void reset();
  void look_up(const Pin& pin);
  void plan(std::span<const Step> steps);
  /// The latest earlier step with the same key, if any. Call it for each step in turn.
  std::optional<std::size_t> previous_on_key(std::size_t step);
  bool plan_get(std::size_t step, std::optional<std::size_t> previous);
  bool plan_put(const Step& put, std::size_t step, std::optional<std::size_t> previous);
  void take_slots();
  /// Advances `done_` as far as the swaps succeed.
  void carry_out();
  bool swap_until(std::size_t end);
  void withdraw_links();

  Client& client_;
  Context& context_;
  BatchLookup batch_{context_};
  std::vector<Plan> plans_;
  std::vector<rdma::Swap> swaps_;  // One for each plan.
  std::vector<Index::PendingLink> links_;
  std::deque<std::optional<Draft>> drafts_;
  std::size_t drafts_used_ = 0;
  std::array<std::uint8_t, 4 * kMostSteps> last_on_key_{};  // A hash set of steps, plus one.
  bool is_read_in_order_ = false;

  std::size_t done_ = 0;
  std::size_t first_failed_ = SIZE_MAX;
  std::string failure_;
};

}  // namespace pippin::kv
