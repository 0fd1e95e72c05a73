#include "fs/agent/relay.h"

#include <mutex>

#include <pippin/runtime/runtime.h>

namespace pippin::fs {
namespace {

[[noreturn]] void report_no_round() { fail(Errc::kUnavailable, "the chain is being repaired"); }

}  // namespace

void Relay::offer(rpc::Handlers& handlers) {
  handlers.on(kForm, [this](const Form& request) { form(request); });
  handlers.on(kForward, [this](Forwarded& forwarded) { take(forwarded); });
  offer_catching_up(handlers, replica_, [this](std::uint64_t round) {
    const bool is_quiescent = round_ && round_->id == round && round_->records == 0;
    if (round != 0 ? !is_quiescent : replica_.label().is_partial != 0) report_no_round();
  });
}

void Relay::end_round() {
  if (!round_) return;
  if (round_->onward)
    round_->onward->abort(
        std::make_exception_ptr(Error{Errc::kUnavailable, "the chain is being repaired"}));
  ended_.push_back(std::exchange(round_, nullptr));
  announce();
}

void Relay::open_round() {
  const Form own{peers_.chain().chain_version, random_word() | 1};
  form(own);
  if (!round_ || round_->id != own.round) report_no_round();
  round_->is_open = true;
}

void Relay::form(const Form& form) {
  constexpr unsigned kMostInFlight = 256;
  std::unique_lock turn{catching_up_};
  const auto check_chain_version = [&] {
    if (peers_.chain().chain_version != form.chain_version || !peers_.place()) report_no_round();
  };
  check_chain_version();
  const std::size_t place = peers_.place().value_or(0);
  const std::vector<ChainLink> links = peers_.chain().links;
  end_round();
  std::exchange(ended_, {}).clear();
  place != 0 ? catch_up(replica_, peers_, links[place - 1].url, form.round, caught_up_)
             : replica_.drain();
  check_chain_version();
  replica_.mark_chain_version(form.chain_version);
  check_chain_version();
  formed_ = form.chain_version;
  round_ = std::make_shared<Round>();
  round_->id = form.round;
  if (place + 1 == links.size()) return;

  const std::string next = links[place + 1].url;
  const auto transfer = [this, next, round = round_.get()](Transfer& each) {
    try {
      peers_.call(next, kForward, each.forwarded);
    } catch (const Error&) {
      if (round == round_.get()) end_round();
      report_no_round();
    }
  };
  round_->onward.emplace(figures_, std::vector<runtime::Pipeline<Transfer>::Stage>{
                                       {"transfer", transfer, kMostInFlight}});
  turn.unlock();
  peers_.call(next, kForm, form);
}

void Relay::catch_up_as_spare() {
  const std::scoped_lock turn{catching_up_};
  const std::vector<ChainLink> links = peers_.chain().links;
  if (std::ranges::count(links, replica_.label().replica, &ChainLink::replica) != 0)
    report_no_round();
  const auto source =
      std::find_if(links.rbegin(), links.rend(), std::mem_fn(&ChainLink::is_complete));
  catch_up(replica_, peers_, source->url, 0, caught_up_);
}

void Relay::check_leading() const {
  if (!is_leading()) report_no_round();
}

void Relay::commit(Record record, std::shared_ptr<Payload> payload) {
  check_leading();
  enter(std::move(record), std::move(payload));
}

// Forwarded records may arrive out of order, so each waits for its turn.
void Relay::take(Forwarded& forwarded) {
  auto payload = std::make_shared<Payload>(forwarded.payload);
  for (;; await_news()) {
    if (!round_ || round_->id != forwarded.round || round_->records > forwarded.number)
      report_no_round();
    if (round_->records == forwarded.number)
      return enter(std::move(forwarded.record), std::move(payload));
  }
}

void Relay::enter(Record record, std::shared_ptr<Payload> payload) {
  const std::shared_ptr<Round> round = round_;
  const bool waits_for_disk = !std::holds_alternative<Heartbeat>(record.what);
  const Replica::Ticket published = replica_.enter(record, payload);
  const std::uint64_t number = round->records++;
  announce();
  if (round->onward) {
    const Payload::Wire wire = payload ? payload->wire() : Payload::Wire{};
    plain_bytes_ += payload ? payload->size() : 0;
    Forwarded forwarded{round->id, number, std::move(record), wire};
    wire_bytes_ += rpc::encoded_size(forwarded);
    round->onward->await(round->onward->push({std::move(forwarded), std::move(payload)}));
  }
  if (waits_for_disk) replica_.await(published);
}

void Relay::report(runtime::Metrics& metrics) const {
  metrics.counter({"pippin_fs_replicated_bytes_total", "Bytes of blocks passed to the next link."},
                  plain_bytes_);
  metrics.counter({"pippin_fs_wire_bytes_total", "What they and their records took on the wire."},
                  wire_bytes_);
  metrics.counter({"pippin_fs_caught_up_inodes_total", "Inodes fetched to catch up."},
                  caught_up_.inodes);
  metrics.counter({"pippin_fs_caught_up_blocks_total", "Blocks fetched to catch up."},
                  caught_up_.blocks);
}

}  // namespace pippin::fs
