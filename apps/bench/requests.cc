#include "apps/bench/requests.h"

#include <array>

#include <fmt/format.h>

namespace pippin::bench {
namespace {

constexpr std::string_view kBlankKey = "key:000000000000";
constexpr std::size_t kKeyDigits = 12;

}  // namespace

RequestWriter::Form::Form(std::string with_keys) : text{std::move(with_keys)} {
  for (std::size_t at = 0; (at = text.find(kBlankKey, at)) != std::string::npos; at += kKeySize)
    places.push_back(at + kKeySize - kKeyDigits);
}

void RequestWriter::Form::write(const char* digits, serve::Buffer& out) const {
  char* const start = out.room(text.size()).data();
  text.copy(start, text.size());
  for (const std::size_t place : places) std::memcpy(start + place, digits, kKeyDigits);
  out.end_at(start + text.size());
}

RequestWriter::RequestWriter(Protocol protocol, std::size_t value_size) {
  std::string value{kBlankKey};
  value.resize(value_size, 'v');
  const auto add = [&](const char* form) {
    forms_.emplace_back(fmt::format(fmt::runtime(form), kBlankKey, value.size(), value));
  };
  if (protocol == Protocol::kResp) {
    add("*2\r\n$3\r\nGET\r\n$16\r\n{0}\r\n");
    add("${1}\r\n{2}\r\n");
    add("*3\r\n$3\r\nSET\r\n$16\r\n{0}\r\n${1}\r\n{2}\r\n");
    add("+OK\r\n");
  } else {
    add("get {0}\r\n");
    add("VALUE {0} 0 {1}\r\n{2}\r\nEND\r\n");
    add("set {0} 0 0 {1}\r\n{2}\r\n");
    add("STORED\r\n");
    add(" {0}\r\n");
  }
}

void RequestWriter::write(std::uint64_t key, const Form& request, const Form& reply,
                          serve::Buffer& requests, serve::Buffer& replies) {
  std::array<char, kKeyDigits> digits{};
  for (std::size_t i = kKeyDigits; i-- != 0; key /= 10)
    digits[i] = static_cast<char>('0' + key % 10);
  request.write(digits.data(), requests);
  reply.write(digits.data(), replies);
}

void RequestWriter::get(std::uint64_t key, serve::Buffer& requests, serve::Buffer& replies) const {
  constexpr std::string_view kEnd = "END\r\n";
  const bool joins = forms_.size() > 4 && replies.text().ends_with(kEnd);
  if (joins) {
    requests.truncate(requests.size() - 2);
    replies.truncate(replies.size() - kEnd.size());
  }
  write(key, forms_[joins ? 4 : 0], forms_[1], requests, replies);
}

void RequestWriter::set(std::uint64_t key, serve::Buffer& requests, serve::Buffer& replies) const {
  write(key, forms_[2], forms_[3], requests, replies);
}

}  // namespace pippin::bench
