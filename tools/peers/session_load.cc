// Usage: session_load ADDRESS RATE SECONDS
//
// Offers the example's session service RATE requests a second, nine reads to a write, over 128
// connections, whether or not it answers. A latency counts from when the request was due. With a
// RATE of 0 the loop is closed instead: each connection keeps eight requests in flight.

#include <iostream>

#include <fmt/format.h>

#include <pippin/pippin.h>

#include "apps/bench/measurement.h"

namespace {

using namespace std::chrono_literals;
using pippin::Clock;
using pippin::Duration;
using pippin::Time;
namespace net = pippin::net;

constexpr int kConnections = 128;
constexpr int kSessions = 1000;
constexpr std::uint64_t kClosedLoopDepth = 8;

/// A connection writes all that is due at most this often, or the client would be the slower side.
constexpr Duration kTick = 4ms;

/// Finds the responses in what a connection reads.
class Responses {
 public:
  explicit Responses(net::Stream& stream) : stream_{stream} {}

  /// Parks until a whole one is there. The body is valid until the next call.
  std::pair<int, std::string_view> next() {
    for (;; fill()) {
      const std::string_view rest = std::string_view{text_}.substr(taken_);
      const std::size_t head = rest.find("\r\n\r\n");
      if (head == std::string_view::npos) continue;
      constexpr std::string_view kField = "Content-Length: ";
      const std::size_t field = rest.substr(0, head).find(kField);
      const std::size_t length = field == std::string_view::npos
                                     ? 0
                                     : std::strtoul(&rest[field + kField.size()], nullptr, 10);
      if (rest.size() < head + 4 + length) continue;
      taken_ += head + 4 + length;
      return {std::atoi(&rest[9]), rest.substr(head + 4, length)};
    }
  }

 private:
  void fill() {
    std::array<char, 32'768> piece;
    const std::size_t size = stream_.read_some(piece);
    if (size == 0) throw std::runtime_error{"the server closed a connection"};
    text_.erase(0, std::exchange(taken_, 0)).append(piece.data(), size);
  }

  net::Stream& stream_;
  std::string text_;
  std::size_t taken_ = 0;
};

class Load {
 public:
  Load(const char* address, double rate, Duration window) : rate_{rate} {
    for (int i = 0; i < kConnections; ++i) streams_.push_back(net::Stream::connect(address));
    make_sessions();
    start_ = Clock::now();
    begin_ = start_ + window / 4;
    end_ = begin_ + window;
    served_.seconds = pippin::bench::seconds_in(window);
  }

  void run() {
    pippin::FiberGroup fibers{pippin::OnFailure::kCancelOthers};
    for (int i = 0; i < kConnections; ++i) {
      fibers.spawn([this, i] { rate_ > 0 ? read_open_loop(i) : run_closed_loop(i); });
      if (rate_ > 0) fibers.spawn([this, i] { write_open_loop(i); });
    }
    if (!fibers.wait_until(end_)) fibers.cancel();
    fibers.join();
    fmt::print(
        "{{\"ops_per_second\": {:.0f}, \"offered_per_second\": {:.0f}, \"shed_per_second\": "
        "{:.0f}, "
        "\"errors\": {}, \"p99_us\": {}, \"p999_us\": {}}}\n",
        served_.rate(), static_cast<double>(offered_) / served_.seconds,
        static_cast<double>(shed_) / served_.seconds, errors_, served_.microseconds_at(99),
        served_.microseconds_at(99.9));
  }

 private:
  void make_sessions() {
    const std::string body = "Content-Length: 64\r\n\r\n" + std::string(64, 's');
    Responses responses{streams_.front()};
    for (int i = 0; i < kSessions; ++i) {
      streams_.front().write("POST /sessions HTTP/1.1\r\nHost: load\r\n" + body);
      requests_.push_back(fmt::format("{} /sessions/{} HTTP/1.1\r\nHost: load\r\n{}",
                                      i % 10 == 0 ? "PUT" : "GET", responses.next().second,
                                      i % 10 == 0 ? body : "\r\n"));
    }
  }

  Time due(int connection, std::uint64_t request) const {
    const double seconds = static_cast<double>(request * kConnections + connection) / rate_;
    return start_ + std::chrono::duration_cast<Duration>(std::chrono::duration<double>{seconds});
  }

  void send(int connection, std::uint64_t count, std::string& text) {
    text.clear();
    for (std::uint64_t i = 0; i < count; ++i) text += requests_[pippin::random_word() % kSessions];
    streams_[connection].write(text);
    if (Clock::now() >= begin_) offered_ += count;
  }

  void count(int status, Time asked) {
    const Time now = Clock::now();
    if (now < begin_) return;
    if (status == 200 || status == 204) {
      ++served_.operations;
      served_.record(now - asked);
    } else {
      ++(status == 503 ? shed_ : errors_);
    }
  }

  void write_open_loop(int connection) {
    std::string text;
    std::uint64_t sent = 0;
    for (Time tick = start_ + kTick * connection / kConnections;; tick += kTick) {
      pippin::sleep_until(tick);
      const std::uint64_t before = sent;
      for (const Time now = Clock::now(); due(connection, sent) <= now;) ++sent;
      send(connection, sent - before, text);
    }
  }

  void read_open_loop(int connection) {
    Responses responses{streams_[connection]};
    for (std::uint64_t request = 0;; ++request) {
      count(responses.next().first, due(connection, request));
    }
  }

  void run_closed_loop(int connection) {
    Responses responses{streams_[connection]};
    for (std::string text;;) {
      const Time asked = Clock::now();
      send(connection, kClosedLoopDepth, text);
      for (std::uint64_t i = 0; i < kClosedLoopDepth; ++i) count(responses.next().first, asked);
    }
  }

  double rate_;
  std::vector<net::Stream> streams_;
  std::vector<std::string> requests_;
  Time start_;
  Time begin_;
  Time end_;
  pippin::bench::Measurement served_;
  std::uint64_t offered_ = 0;
  std::uint64_t shed_ = 0;
  std::uint64_t errors_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument{"usage: session_load ADDRESS RATE SECONDS"};
  pippin::run({.cores = 1, .first_cpu = 1, .stop_on_signal = true}, [&] {
    const std::chrono::seconds window{std::stoi(argv[3])};
    std::make_unique<Load>(argv[1], std::stod(argv[2]), window)->run();
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
