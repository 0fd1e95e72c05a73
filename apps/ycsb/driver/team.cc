#include "apps/ycsb/driver/team.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "apps/ycsb/workload/random.h"
#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

using namespace std::chrono_literals;

std::string card_key(unsigned process) { return fmt::format("pippin-ycsb/{}/card", process); }

/// Two mailboxes are enough, because no process can get two rounds ahead of another.
std::string mail_key(unsigned process, std::uint64_t round) {
  return fmt::format("pippin-ycsb/{}/mail{}", process, round % 2);
}

std::string mail_tag(std::uint64_t nonce, std::uint64_t round) {
  return fmt::format("{}/{}:", nonce, round);
}

/// Sleeps for a small fraction of the time waited so far. A short wait then ends promptly, and a
/// long wait does not load the fabric while other processes are still working.
void pause(Time waiting_since) {
  sleep_for(std::clamp<Duration>((Clock::now() - waiting_since) / 16, 100us, 50ms));
}

double seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

}  // namespace

Team::Team(const kv::Store& store, WorkPart self, Duration patience)
    : store_{store},
      self_{self},
      patience_{patience},
      card_{.nonce = fresh_seed(), .processes = self.count} {
  if (self_.count == 1) return;
  join();
  pulses_.assign(self_.count, {.heard = Clock::now()});
  heartbeat_.emplace(std::min<Duration>(patience_ / 8, 500ms), [this] { beat(); });
}

void Team::join() {
  std::vector<unsigned> absent;
  for (unsigned peer = 0; peer < self_.count; ++peer) {
    if (peer != self_.index) absent.push_back(peer);
  }
  write_card();
  for (const Time started = Clock::now();; pause(started)) {
    std::erase_if(absent, [this](unsigned peer) { return greet(peer); });
    if (absent.empty()) return;
    check_own_card();
    if (Clock::now() - started > patience_) {
      std::string numbers;
      for (const unsigned peer : absent) add_with_comma(numbers, std::to_string(peer));
      throw Error{
          Errc::kTimedOut,
          fmt::format("process {} did not join within {} s; start each of --process 0/{} "
                      "to {}/{} on the same --fabric, or raise --process-timeout",
                      numbers, seconds(patience_), self_.count, self_.count - 1, self_.count)};
    }
  }
}

/// Shows the peer that we have seen its card, and returns whether it has seen ours.
bool Team::greet(unsigned peer) {
  const Card card = read_card(peer);
  if (card_.seen[peer] != card.nonce) {
    card_.seen[peer] = card.nonce;
    write_card();
  }
  if (card.seen[self_.index] != card_.nonce) return false;
  if (card.processes != self_.count) {
    refuse("this is --process {}/{}, but another is --process {}/{}; give all the same count",
           self_.index, self_.count, peer, card.processes);
  }
  return true;
}

std::vector<std::string> Team::exchange(std::string_view message) {
  ++round_;
  if (self_.count > 1) {
    store_.put(mail_key(self_.index, round_), mail_tag(card_.nonce, round_).append(message));
  }
  std::vector<std::string> messages(self_.count);
  for (unsigned peer = 0; peer < self_.count; ++peer) {
    messages[peer] = peer == self_.index ? std::string{message}
                                         : await_message(peer, mail_tag(card_.seen[peer], round_));
  }
  return messages;
}

std::string Team::await_message(unsigned peer, std::string_view tag) const {
  for (const Time started = Clock::now();; pause(started)) {
    // Copy `trouble_` before reading the mailbox. A peer may send its message and then exit, so a
    // failure noticed during or after the read does not mean that the message is missing.
    const std::exception_ptr trouble = trouble_;
    const std::string mail = store_.get(mail_key(peer, round_)).value_or("");
    if (mail.starts_with(tag)) return mail.substr(tag.size());
    if (trouble) std::rethrow_exception(trouble);
  }
}

void Team::agree_on(std::string_view settings) {
  const std::vector<std::string> all = exchange(settings);
  for (unsigned peer = 0; peer < self_.count; ++peer) {
    for (std::string_view ours = settings, theirs = all[peer]; ours != theirs;) {
      const std::string_view our_line = take_line(ours);
      const std::string_view their_line = take_line(theirs);
      if (our_line == their_line) continue;
      refuse("the workloads differ: process {} has {}, but process {} has {}", self_.index,
             our_line, peer, escape(their_line));
    }
  }
}

void Team::line_up() {
  // Exchange twice. The first wait may be long, so its polls are far apart and the processes leave
  // it at different times. The second wait is short, so they leave it together.
  exchange({});
  exchange({});
}

void Team::check() const {
  if (trouble_) std::rethrow_exception(trouble_);
}

void Team::resign(std::string_view reason) {
  if (self_.count == 1) return;
  heartbeat_.reset();
  reason.copy(card_.last_words.data(), card_.last_words.size() - 1);
  try {
    check_own_card();
    write_card();
  } catch (const Error&) {
    // The other processes will notice that the heartbeat has stopped.
  }
}

void Team::beat() {
  if (trouble_) return;
  try {
    check_own_card();
    ++card_.beats;
    write_card();
    for (unsigned peer = 0; peer < self_.count; ++peer) {
      if (peer != self_.index) listen_to(peer);
    }
  } catch (const std::exception&) {
    trouble_ = std::current_exception();
  }
}

void Team::listen_to(unsigned peer) {
  const Time asked = Clock::now();
  const Card card = read_card(peer);
  if (card.nonce != card_.seen[peer]) {
    throw Error{Errc::kUnavailable,
                fmt::format("process {} was started again; start all of them again", peer)};
  }
  if (card.last_words.front() != '\0') {
    throw Error{Errc::kUnavailable,
                fmt::format("process {} failed: {}", peer, card.last_words.data())};
  }
  Pulse& pulse = pulses_[peer];
  if (card.beats != pulse.beats) pulse = {card.beats, Clock::now()};
  if (asked - pulse.heard > patience_) {
    throw Error{Errc::kTimedOut,
                fmt::format("process {} has been silent for {} s; if it is alive but slow, raise "
                            "--process-timeout",
                            peer, seconds(patience_))};
  }
}

/// Returns an empty card if the process has not written one.
Team::Card Team::read_card(unsigned process) const {
  Card card;
  const std::string bytes = store_.get(card_key(process)).value_or("");
  if (bytes.size() == sizeof card) std::memcpy(&card, bytes.data(), sizeof card);
  card.last_words.back() = '\0';
  return card;
}

void Team::write_card() const {
  store_.put(card_key(self_.index), {reinterpret_cast<const char*>(&card_), sizeof card_});
}

void Team::check_own_card() const {
  if (read_card(self_.index).nonce == card_.nonce) return;
  refuse("another process on this memory node is also process {}; give each its own --process",
         self_.index);
}

}  // namespace pippin::ycsb
