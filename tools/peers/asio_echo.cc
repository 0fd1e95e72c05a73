// An echo server on Boost.Asio's C++20 coroutines, set up for one thread: no locking, concrete
// executors, and no exceptions. The build makes one on epoll and one on io_uring.

#include <array>
#include <iostream>
#include <utility>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Executor = asio::io_context::executor_type;
using Socket = tcp::socket::rebind_executor<Executor>::other;
using Acceptor = tcp::acceptor::rebind_executor<Executor>::other;
using Coroutine = asio::awaitable<void, Executor>;

constexpr asio::use_awaitable_t<Executor> kAwait;

Coroutine echo(Socket socket) {
  std::array<char, 1024> buffer;
  boost::system::error_code error;
  const auto token = [&] { return asio::redirect_error(kAwait, error); };
  socket.set_option(tcp::no_delay{true}, error);
  while (!error) {
    const std::size_t size = co_await socket.async_read_some(asio::buffer(buffer), token());
    if (!error) co_await asio::async_write(socket, asio::buffer(buffer, size), token());
  }
}

Coroutine serve(Acceptor acceptor) {
  for (;;) {
    Socket socket = co_await acceptor.async_accept(kAwait);
    asio::co_spawn(acceptor.get_executor(), echo(std::move(socket)), asio::detached);
  }
}

}  // namespace

int main() {
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  Acceptor acceptor{context.get_executor(), {asio::ip::address_v4::loopback(), 0}};
  std::cout << "listening on " << acceptor.local_endpoint() << std::endl;
  asio::co_spawn(context.get_executor(), serve(std::move(acceptor)), asio::detached);
  context.run();
}
