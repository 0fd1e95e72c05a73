#include "server/memcached/session.h"

#include <openssl/evp.h>

#include "base/text.h"

namespace pippin::serve::memcached {
namespace {

using Shape = Command::Shape;

const std::vector<Command>& all_commands() {
  static const std::vector<Command> all = [] {
    std::vector<Command> commands;
    for (const auto group : {text_commands, meta_commands, server_commands})
      std::ranges::copy(group(), std::back_inserter(commands));
    return commands;
  }();
  return all;
}

const Command* find_command(std::string_view name) {
  for (const Command& command : all_commands()) {
    if (command.name.size() == name.size() && command.name[0] == name[0] && command.name == name)
      return &command;
  }
  return nullptr;
}

void split_words(std::string_view line, std::vector<std::string_view>& words) {
  while (!line.empty()) {
    const std::size_t end = std::min(line.find(' '), line.size());
    if (end != 0) words.emplace_back(line.data(), end);
    line.remove_prefix(std::min(end + 1, line.size()));
  }
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = ::EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(text.data()),
                                     static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size <= padding) return std::nullopt;
  return bytes.erase(static_cast<std::size_t>(size - padding));
}

}  // namespace

Session::Session(Server& server, Transport transport)
    : ProtocolSession{server, transport == Transport::kStream
                                  ? server.settings().max_unread
                                  : std::min(server.settings().max_unread, 4 * kMiB)} {
  if (transport == Transport::kDatagrams) is_unauthenticated_ = false;
}

void Session::take_datagram(std::string_view text) {
  for (std::size_t before = 0; !text.empty() && text.size() != before && !is_over_;) {
    before = text.size();
    parse(text);
  }
  searched_ = awaited_ = ignored_ = 0;
  is_over_ = false;
}

bool Session::parse(std::string_view& input) {
  if (ignored_ != 0) [[unlikely]] {
    const std::size_t passed = std::min(ignored_, input.size());
    input.remove_prefix(passed);
    ignored_ -= passed;
    return true;
  }
  if (input.size() < awaited_) return false;
  if (input[0] == '\x80') return end_with("ERROR the binary protocol is not served; use text");
  const std::size_t longest = is_unauthenticated_ ? 2 * kKiB : kMiB;
  const std::size_t end = input.substr(0, longest).find('\n', searched_);
  searched_ = end == std::string_view::npos ? input.size() : 0;
  if (end == std::string_view::npos)
    return input.size() >= longest && end_with("CLIENT_ERROR line too long");

  Request request{.first_word = static_cast<std::uint32_t>(words_.size())};
  split_words(input.substr(0, end != 0 && input[end - 1] == '\r' ? end - 1 : end), words_);
  request.word_count = static_cast<std::uint32_t>(words_.size()) - request.first_word;
  awaited_ = 0;
  const bool goes_on = parse_line(input, end + 1, request);
  if (awaited_ != 0) words_.resize(request.first_word);
  return goes_on;
}

bool Session::parse_line(std::string_view& input, std::size_t line_size, Request& request) {
  const std::span<const std::string_view> words = words_of(request);
  const Command* const command = request.command = words.empty() ? nullptr : find_command(words[0]);
  const bool fits = command != nullptr && words.size() >= command->fewest_words &&
                    words.size() <= command->most_words;
  const bool is_let_in = !is_unauthenticated_ || (fits && command->name == "set");
  request.is_silent = fits && command->most_words != SIZE_MAX && !is_unauthenticated_ &&
                      words.size() > (command->shape == Shape::kPlain ? 1 : 2) &&
                      words.back() == "noreply";
  if (fits && is_let_in && command->shape == Shape::kStorage)
    return parse_data(input, line_size, request);

  input.remove_prefix(line_size);
  if (!is_let_in) return answer_with("CLIENT_ERROR unauthenticated");
  if (!fits) [[unlikely]] {
    // A web page can make a browser POST to loopback, with commands in the body. Close the
    // connection before those commands run.
    if (!words.empty() && words.back().starts_with("HTTP/")) return end_with("ERROR");
    return answer_with(words.size() == 2 && words[0] == "ms" ? kBadFormat : "ERROR");
  }
  if (command->shape == Shape::kPlain) {
    requests_.push_back(request);
    add_request();
    is_over_ = command->name == "quit";
  } else {
    command->shape == Shape::kRetrieval ? add_retrievals(request) : add_keyed(request);
  }
  return true;
}

bool Session::parse_data(std::string_view& input, std::size_t line_size, Request& request) {
  const std::string_view length = words_of(request)[request.command->is_meta() ? 2 : 4];
  const std::optional<std::int32_t> size = parse_integer<std::int32_t>(length);
  // Without a valid length, the data that follows would be parsed as commands, so end the session.
  if (!size || *size < 0) return end_with(kBadFormat);
  const auto with_end = static_cast<std::size_t>(*size) + kEnd.size();
  request.is_too_large =
      std::cmp_greater(*size, is_unauthenticated_ ? 8 * kKiB : server_.settings().max_value);
  if (request.is_too_large) {
    ignored_ = with_end;
    input.remove_prefix(line_size);
  } else if (input.size() < line_size + with_end) {
    awaited_ = line_size + with_end;
    return false;
  } else {
    request.data = input.substr(line_size, with_end);
    if (!request.data.ends_with(kEnd)) return end_with("CLIENT_ERROR bad data chunk");
    request.data.remove_suffix(kEnd.size());
    input.remove_prefix(line_size + with_end);
  }
  is_unauthenticated_ ? log_in(request) : add_keyed(request);
  return true;
}

void Session::add_retrievals(Request request) {
  const std::span<const std::string_view> keys =
      words_of(request).subspan(request.command->fewest_words - 1);
  if (std::ranges::any_of(keys, [](auto key) { return key.size() > kLongestKey; })) {
    answer_with(kBadFormat);
    return;
  }
  for (const std::string_view& key : keys) {
    Request& one = requests_.emplace_back();
    one.command = request.command;
    one.first_word = request.first_word;
    one.word_count = request.word_count;
    one.key = key;
    one.stored = stored({0, key});
    one.is_last_key = &key == &keys.back();
    add_request(one.stored, request.command->use);
  }
}

void Session::add_keyed(Request& request) {
  const std::span<const std::string_view> words = words_of(request);
  std::string_view key = request.key = words[1];
  if (key.size() > kLongestKey) {
    answer_with(kBadFormat, request.is_silent);
    return;
  }
  if (request.command->is_meta() && std::ranges::count(words.subspan(2), "b") != 0) {
    std::optional<std::string> decoded = from_base64(key);
    if (!decoded) {
      answer_with("CLIENT_ERROR error decoding key");
      return;
    }
    key = keep(std::move(*decoded));
  }
  request.stored = stored({0, key});
  requests_.push_back(request);
  add_request(request.stored, request.command->use);
}

/// Authenticates as memcached does: the value of the first `set` is a user name, a space and the
/// password.
void Session::log_in(const Request& request) {
  const std::size_t space = request.data.find(' ');
  is_unauthenticated_ =
      space == std::string_view::npos || !server_.is_password(request.data.substr(space + 1));
  answer_with(is_unauthenticated_ ? "CLIENT_ERROR authentication failure" : "STORED");
}

bool Session::answer_with(std::string_view line, bool is_silent) {
  requests_.push_back({.data = line, .is_silent = is_silent});
  add_request();
  return true;
}

bool Session::end_with(std::string_view line) {
  give_up();
  return answer_with(line);
}

void Session::execute(std::size_t index, CoreState& core_state, Keyspace& keys) {
  const Request& request = requests_[index];
  if (is_skipping_keys_) [[unlikely]] {
    is_skipping_keys_ = !request.is_last_key;
    return;
  }
  const Command* const command = request.command;
  const std::size_t mark = replies.size();
  const auto answer = [&](std::string_view start, std::string_view line) {
    replies.truncate(mark);
    replies.append(start, line, kEnd);
    return line == "STORED";
  };
  const auto run = [&] {
    try {
      Call call{server_, core_state, keys, replies, request, words_of(request)};
      command->run(call);
      return true;
    } catch (const Complaint& complaint) {
      answer("", complaint.line);
    } catch (const Error& error) {
      answer("SERVER_ERROR ",
             error.code() == Errc::kFull ? "out of memory storing object" : error.what());
    }
    is_skipping_keys_ = !request.is_last_key;
    return false;
  };
  if (command != nullptr) [[likely]] {
    const auto number = static_cast<std::size_t>(command - all_commands().data());
    core_state.account(Protocol::kMemcached, number, command->name, run);
  } else {
    core_state.account(Protocol::kMemcached, CoreState::kMostCommands - 1, "invalid",
                       [&] { return answer("", request.data); });
  }
  if (request.is_silent) replies.truncate(mark);
}

std::optional<Put> Session::put_of(std::size_t request, CoreState& core_state, Keyspace& keys) try {
  const Request& storing = requests_[request];
  if (storing.is_too_large) return std::nullopt;
  Call call{server_, core_state, keys, replies, storing, words_of(storing)};
  return storing.command->put_of(call);
} catch (const Complaint&) {
  return std::nullopt;  // The command complains again when it runs.
}

void Session::forget_requests() {
  constexpr std::size_t kMostKept = 4096;
  requests_.clear();
  words_.clear();
  if (words_.capacity() <= kMostKept) return;
  requests_.shrink_to_fit();
  words_.shrink_to_fit();
}

}  // namespace pippin::serve::memcached
