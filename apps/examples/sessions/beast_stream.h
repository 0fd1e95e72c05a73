#pragma once

#include <array>
#include <string>
#include <string_view>

#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/error.hpp>

#include <pippin/pippin.h>

namespace sessions {

/// Makes a Pippin stream what Boost.Beast calls a synchronous stream, so that `http::read` and
/// `http::write` park the fiber. A timed-out or broken connection throws `pippin::Error` through
/// them.
class BeastStream {
 public:
  explicit BeastStream(pippin::net::Stream stream) : stream_{std::move(stream)} {}

  /// For all reading and writing from now on.
  void expire_at(pippin::Deadline deadline) { deadline_ = deadline; }

  /// When the latest bytes came from the kernel.
  pippin::Time last_read() const { return last_read_; }

  /// Sends `bytes` before the next write, or the next wait for input.
  void write_later(std::string_view bytes) { unsent_ += bytes; }

  void flush() {
    stream_.write(unsent_, deadline_);
    unsent_.clear();
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, boost::beast::error_code& error) {
    flush();
    const boost::asio::mutable_buffer first = *boost::asio::buffer_sequence_begin(buffers);
    const std::size_t size =
        stream_.read_some(std::span{static_cast<char*>(first.data()), first.size()}, deadline_);
    last_read_ = pippin::Clock::now();
    error = size == 0 ? boost::asio::error::eof : boost::beast::error_code{};
    return size;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, boost::beast::error_code& error) {
    const std::size_t before = unsent_.size();
    for (const boost::asio::const_buffer piece : boost::beast::buffers_range_ref(buffers)) {
      write_later({static_cast<const char*>(piece.data()), piece.size()});
    }
    const std::size_t size = unsent_.size() - before;
    flush();
    error = {};
    return size;
  }

  // Beast's concepts ask for these too, but it does not call them.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers);
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers);

 private:
  pippin::net::Stream stream_;
  pippin::Deadline deadline_;
  pippin::Time last_read_;
  std::string unsent_;
};

}  // namespace sessions
