#pragma once

#include "server/memcached/request.h"
#include "server/protocol_session.h"

namespace pippin::serve::memcached {

/// The protocol session of a memcached client, for both the text and the meta protocol.
class Session final : public ProtocolSession {
 public:
  static constexpr std::string_view kFull = "ERROR Too many open connections\r\n";

  enum class Transport { kStream, kDatagrams };

  explicit Session(Server& server, Transport transport = Transport::kStream);

  /// Adds all the requests of a datagram to the window. Nothing carries over to the next.
  void take_datagram(std::string_view text);
  void refuse_datagram() { answer_with("SERVER_ERROR multi-packet request not supported"); }

 private:
  bool parse(std::string_view& input) override;
  void execute(std::size_t index, CoreState& core_state, Keyspace& keys) override;
  std::optional<Put> put_of(std::size_t request, CoreState& core_state, Keyspace& keys) override;
  void forget_requests() override;

  bool parse_line(std::string_view& input, std::size_t line_size, Request& request);
  bool parse_data(std::string_view& input, std::size_t line_size, Request& request);
  void add_retrievals(Request request);
  void add_keyed(Request& request);
  void log_in(const Request& request);
  bool answer_with(std::string_view line, bool is_silent = false);
  bool end_with(std::string_view line);

  std::span<const std::string_view> words_of(const Request& request) const {
    return {words_.data() + request.first_word, request.word_count};
  }

  std::vector<Request> requests_;
  std::vector<std::string_view> words_;
  std::size_t searched_ = 0;       // This many bytes of the input are known to have no line end.
  std::size_t awaited_ = 0;        // The input size at which the first request will be complete.
  std::size_t ignored_ = 0;        // How many bytes of refused data remain to be skipped.
  bool is_skipping_keys_ = false;  // An error has ended the reply to a retrieval.
};

}  // namespace pippin::serve::memcached
