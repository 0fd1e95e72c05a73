#include "net/stack/lane.h"

#include <sched.h>

#include <pippin/runtime/blocking.h>
#include <pippin/sched/sync.h>

#include "base/fail.h"
#include "runtime/machine.h"
#include "runtime/runtime.h"

namespace pippin::net::stack {
namespace {

using namespace std::chrono_literals;

/// On core 0, so that only one fiber starts the stack.
struct StartingGate final : runtime::Service {
  Mutex mutex;
};

std::vector<unsigned> numa_nodes_of_cores() {
  std::vector<unsigned> nodes(core_count());
  on_each_core([&] { nodes[this_core()] = runtime::numa_node_here(); });
  return nodes;
}

void start_once(const Settings& settings) {
  runtime::Core& core = runtime::Core::here();
  auto* const gate = core.find<StartingGate>();
  const std::scoped_lock turn{(gate != nullptr ? *gate : core.start<StartingGate>()).mutex};
  if (core.find<Lane>() != nullptr) return;
  if (core_count() > Host::kMostCores) {
    fail(Errc::kInvalidArgument,
         "the user-level stack runs on up to {} cores; lower Options::cores", Host::kMostCores);
  }
  const Shield shield;
  const std::vector<unsigned> nodes = numa_nodes_of_cores();
  Lane::start_everywhere(settings,
                         run_blocking([&] { return dpdk::open_device(settings, nodes); }));
  core.find<Lane>()->neighbours.announce();
}

}  // namespace

Lane* Lane::here(Ip address) {
  runtime::Core& core = runtime::Core::here();
  if (Lane* const lane = core.find<Lane>()) return lane;
  const std::optional<Settings> settings = Settings::parse(core.runtime().udp());
  if (!settings || (address != 0 && address != settings->address)) return nullptr;
  core.reactor();  // Throws in a simulation, which cannot use a real device.
  if (core.runtime().is_stopping()) fail(Errc::kMisuse, "the runtime is stopping");
  on_core(0, [&] { start_once(*settings); });
  return core.find<Lane>();
}

void Lane::start_everywhere(Settings settings, std::unique_ptr<Device> device) {
  const auto host = std::make_shared<Host>(std::move(settings), std::move(device), core_count());
  runtime::Runtime& runtime = runtime::Core::here().runtime();
  runtime.keep(host);
  runtime.call_all({sched::Role::kService}, [&] {
    runtime::Core& core = runtime::Core::here();
    core.start<Lane>(core, *host);
  });
}

Lane::Lane(runtime::Core& core, Host& host)
    : station{.host = host,
              .core = core.index(),
              .queues = host.device->queues_of(core.index()),
              .now = core.now()},
      scheduler_{core.scheduler()} {
  station.queues.attach();
  scheduler_.spawn(clock_, {sched::Role::kService}, [this] { keep_time(); }).set_name("udp clock");
}

bool Lane::poll() noexcept {
  station.now = scheduler_.now();
  bool worked = outlets.flush();
  const std::vector<Device::Port>& ports = station.host.device->ports;
  std::array<Frame, kBurst> frames;
  for (unsigned port = 0; port < ports.size(); ++port) {
    const std::size_t count =
        station.core < ports[port].queues ? station.queues.receive(port, frames) : 0;
    receiver.take_frames(std::span{frames}.first(count), port);
    worked |= count != 0;
  }
  worked |= read_notes();
  if (!senders_.empty() && outlets.have_room()) senders_.wake_all();
  if (worked) last_work_ = station.now;
  return worked;
}

bool Lane::read_notes() {
  bool any = false;
  // Rotate which core's frames get the free space in the work queues first, so that no core
  // starves. On this core's own turn, the space is kept for its waiting senders.
  const unsigned cores = station.host.cores;
  if (outlets.have_room() && ++first_served_ == cores) first_served_ = 0;
  const bool is_room_kept = first_served_ == station.core && !senders_.empty();
  for (unsigned turn = first_served_; turn < first_served_ + cores; ++turn) {
    const unsigned from = turn < cores ? turn : turn - cores;
    Host::NoteRing& notes = station.host.ring(from, station.core);
    for (std::size_t left = kBurst; left != 0 && notes.front() != nullptr; --left, notes.pop()) {
      const Note& note = *notes.front();
      if (note.kind == Note::Kind::kTransmit && (is_room_kept || !outlets.have_room())) break;
      switch (note.kind) {
        case Note::Kind::kFragment: receiver.take_fragment(note.frame); break;
        case Note::Kind::kDatagram: receiver.deliver(note); break;
        case Note::Kind::kTransmit: outlets.enqueue(note.port, note.frame); break;
        case Note::Kind::kNeighbour: neighbours.learn(note.ip, note.mac, note.port != 0); break;
      }
      any = true;
    }
  }
  return any;
}

// An arriving packet does not wake a core, so an idle core sleeps only in short naps, which the
// timer in `keep_time` ends.
bool Lane::prepare_to_sleep() noexcept {
  constexpr Duration kIdleAfter = 20ms;
  return station.host.settings.nap != 0s && station.now - last_work_ > kIdleAfter &&
         outlets.are_empty();
}

void Lane::keep_time() {
  constexpr Duration kTick = 100ms;
  const Duration nap = station.host.settings.nap;
  for (Time next_tick{};;) {
    sleep_for(nap != 0s ? nap : kTick);
    if (station.now < next_tick) continue;
    next_tick = station.now + kTick;
    neighbours.tick();
    receiver.tick();
  }
}

bool Lane::await_room(Time deadline) {
  static constexpr sched::WaitKind kRoom{"a NIC to take packets", sched::Reach::kWorld};
  while (!outlets.have_room()) {
    if (is_stopping_ || !senders_.wait(kRoom, deadline)) return false;
  }
  return true;
}

void Lane::stop() noexcept {
  // Allow time to drain: the last datagrams may still be waiting for an ARP reply, for another core
  // or for the device.
  const Time limit = scheduler_.now() + 200ms;
  const auto pause_while = [&](auto condition) {
    while (condition() && scheduler_.now() < limit) scheduler_.pause(1ms);
  };
  pause_while([&] { return !outlets.are_empty() || neighbours.hold_frames(); });
  ++station.host.drained_cores;
  pause_while([&] { return station.host.drained_cores != station.host.cores; });
  is_stopping_ = true;
  senders_.wake_all();
  scheduler_.pause(2ms);
  pause_while([&] { return !outlets.are_empty(); });

  scheduler_.cancel(clock_);
  scheduler_.wait_for(clock_);
  for (Mailbox* const mailbox : receiver.mailboxes()) {
    if (mailbox == nullptr) continue;
    mailbox->clear();
    mailbox->is_served = false;
    mailbox->readers.wake_all();
  }
  station.queues.detach();
}

void Lane::report(runtime::Metrics& metrics) const {
  UdpCounters counters = station.counters;
  if (station.core == 0) counters[Drop::kMissed] = station.host.device->missed();
  counters.report(metrics, "dpdk");
}

}  // namespace pippin::net::stack
