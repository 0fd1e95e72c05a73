#pragma once

#include <map>

#include "server/protocol_session.h"
#include "server/resp/commands.h"
#include "server/resp/reader.h"
#include "server/resp/writer.h"

namespace pippin::serve::resp {

using Arguments = std::span<const std::string_view>;

/// The protocol session of a Redis client, and the state that the client's commands share.
class Session final : public ProtocolSession {
 public:
  static constexpr std::string_view kFull = "-ERR max number of clients reached\r\n";

  /// The commands since MULTI.
  struct Queue {
    struct Item {
      const Command* command;
      std::vector<std::string> words;
    };

    std::vector<Item> items;
    std::size_t bytes = 0;
    bool is_spoilt = false;
  };

  explicit Session(Server& server)
      : ProtocolSession{server, server.settings().max_unread}, id{++server.last_client} {}

  std::string describe() const override;

  /// Runs a command whose arity has been checked, and writes its reply. Returns false if the
  /// command was refused. Errors of the store are thrown.
  bool run(const Command& command, Arguments args, CoreState& core_state, Keyspace& keys);

  using ProtocolSession::is_over_;
  using ProtocolSession::is_unauthenticated_;
  using ProtocolSession::server_;
  using ProtocolSession::stored;

  Writer reply{replies};
  unsigned database = 0;
  std::optional<Queue> queue;
  std::map<std::string, Keyspace::Mark, std::less<>> watched;  ///< Indexed by stored key.

  const std::uint64_t id;
  std::string name;
  std::string library;
  std::string library_version;

 private:
  struct Request {
    const Command* command = nullptr;  ///< Null if the request is answered with `refusal_`.
    std::size_t first_arg = 0;
    std::size_t arg_count = 0;
  };

  bool parse(std::string_view& input) override;
  void execute(std::size_t request, CoreState& core_state, Keyspace& keys) override;
  std::optional<Put> put_of(std::size_t request, CoreState& core_state, Keyspace& keys) override;
  void forget_requests() override;

  const Command* recognize(Arguments args);
  bool enqueue(const Command& command, Arguments args);
  bool turn_down(std::string error);

  Reader reader_;
  std::vector<Request> requests_;
  std::vector<std::string_view> args_;
  std::string refusal_;
  Time born_ = Clock::now();
};

}  // namespace pippin::serve::resp
