#pragma once

#include "server/memcached/session.h"
#include "server/resp/session.h"

namespace pippin::test {

/// Feeds `stream` to a protocol session in pieces, as a connection would, and returns the replies.
inline std::string converse(serve::ProtocolSession& session, std::string_view stream,
                            std::size_t piece = SIZE_MAX) {
  std::string replies;
  std::string input;
  while (!stream.empty() && !session.is_over()) {
    input += stream.substr(0, piece);
    stream.remove_prefix(std::min(piece, stream.size()));
    std::string_view rest = input;
    for (session.take_requests(rest); session.done() != session.taken();) {
      session.proceed();
      replies += session.replies.text();
      session.replies.clear();
      if (session.done() == session.taken()) session.take_requests(rest);
    }
    input = std::string{rest};
  }
  return replies;
}

}  // namespace pippin::test
