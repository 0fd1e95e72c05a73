#include "apps/common_flags.h"

#include <cerrno>
#include <csignal>
#include <fstream>
#include <map>

#include <pippin/size.h>

#include "base/files/messages.h"
#include "kv/store/open.h"

namespace pippin::apps {
namespace {

void add_number(CLI::App& command, const std::string& flag, const std::string& help, unsigned least,
                unsigned most, const std::function<void(unsigned)>& set) {
  const auto narrow = [set](std::uint64_t number) { set(static_cast<unsigned>(number)); };
  add_number_flag(command, flag, help, {least, most}, narrow)->group("Fabric");
}

}  // namespace

Duration parse_duration(std::string_view flag, std::string_view text, Duration longest) {
  const std::map<std::string_view, double> seconds_in{{"us", 1e-6}, {"ms", 1e-3}, {"", 1},
                                                      {"s", 1},     {"sec", 1},   {"m", 60},
                                                      {"min", 60},  {"h", 3600},  {"d", 86'400}};
  const std::string spelled = to_lower(trim(text));
  const char* const end = spelled.data() + spelled.size();
  double count = 0;
  const auto unit = seconds_in.find(trim({std::from_chars(spelled.data(), end, count).ptr, end}));
  const double seconds = unit != seconds_in.end() ? count * unit->second : 0;
  if (seconds >= 1e-6 && seconds <= std::chrono::duration<double>{longest}.count()) {
    return std::chrono::round<Duration>(std::chrono::duration<double>{seconds});
  }
  fail(Errc::kInvalidArgument, "{}: {} is not a time from 1us to {}h, such as 20ms, 90s or 2min",
       flag, quote(text), longest / std::chrono::hours{1});
}

// Does not use `read_text_file`, since a secret may contain arbitrary bytes.
std::string read_secret(const std::string& path, std::string_view kind) {
  constexpr std::size_t kLongest = 4096;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

  std::ifstream file{path, std::ios::binary};
  std::string text(kLongest + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    fail(Errc::kInvalidArgument, "cannot read the {} file {}: {}", kind, quote(path),
         describe_errno(errno));
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(Errc::kInvalidArgument, "the {} file {} is in UTF-16; save it as UTF-8", kind,
         quote(path));
  }
  const std::string_view secret =
      trim(std::string_view{text}.substr(text.starts_with(kByteOrderMark) ? 3 : 0));
  if (secret.empty() || text.size() > kLongest) {
    fail(Errc::kInvalidArgument,
         "the {} file {} must hold 1 to {} bytes; make one with: openssl rand -hex 32", kind,
         quote(path), kLongest);
  }
  return std::string{secret};
}

std::uint64_t parse_number(std::string_view flag, std::string_view text, Range range) {
  const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(trim(text));
  if (number && *number >= range.least && *number <= range.most) return *number;
  fail(Errc::kInvalidArgument, "{}: {} is not a whole number from {} to {}", flag, quote(text),
       range.least, range.most);
}

CLI::Option* add_number_flag(CLI::App& command, const std::string& flag, const std::string& help,
                             Range range, const std::function<void(std::uint64_t)>& set) {
  const auto parse = [=](const std::string& text) { set(parse_number(flag, text, range)); };
  return command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

void check_is_separate_node(const std::string& url) {
  if (!trim(url).empty()) {
    const Url place = kv::parse_store_url(url);
    if (place.scheme != "sim" && !place.place.empty()) return;
  }
  fail(Errc::kInvalidArgument,
       "give the URL of a running `pippin memnode`, such as shm://NAME or tcp://HOST:PORT{}",
       url.empty() ? ", as --fabric or PIPPIN_FABRIC"
                   : "; " + quote(url) + " would be a new, empty node");
}

std::uint64_t parse_byte_count(std::string_view flag, std::string_view text, Range range) {
  std::uint64_t bytes = 0;
  try {
    bytes = parse_size(text);
  } catch (const Error& error) {
    fail(Errc::kInvalidArgument, "{}: {}", flag, error.what());
  }
  if (bytes >= range.least && bytes <= range.most) return bytes;
  if (range.most == UINT64_MAX) refuse("{}: the size cannot be {}", flag, bytes);
  refuse("{}: {} is not from {} to {}", flag, quote(text), format_size(range.least),
         format_size(range.most));
}

CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, std::uint64_t& bytes,
                           const std::string& help, Range range) {
  const auto parse = [flag, &bytes, range](const std::string& text) {
    bytes = parse_byte_count(flag, text, range);
  };
  return command.add_option_function<std::string>(flag, parse, help)->type_name("SIZE");
}

std::chrono::seconds whole_lease(Duration lease) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(lease);
  if (whole.count() < 2 || whole != lease)
    fail(Errc::kInvalidArgument, "--lease: etcd takes whole seconds, from 2 on");
  return whole;
}

void add_metrics_flag(CLI::App& command, std::string& address) {
  command.add_option("--metrics", address, "Serve Prometheus metrics on PORT or HOST:PORT")
      ->type_name("ADDR");
}

void outlive_the_terminal() {
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

void add_busy_poll_flag(CLI::App& command, bool& busy_poll) {
  command.add_flag("--busy-poll", busy_poll, "Never sleep: each core takes a whole CPU");
}

void add_etcd_flags(CLI::App& command, rdma::Options& options) {
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    command.add_option(flag, path, help)->type_name("FILE")->group("Fabric");
  };
  add_file("--etcd-ca", options.etcd_ca, "Reach etcd by TLS, and trust this authority");
  add_file("--etcd-cert", options.etcd_cert, "This side's certificate for etcd");
  add_file("--etcd-key", options.etcd_key, "Its key");
}

void add_fabric_flags(CLI::App& command, rdma::Options& options) {
  const auto set_secret = [&](const std::string& path) { options.secret = read_secret(path); };
  command
      .add_option_function<std::string>("--secret-file", set_secret,
                                        "The cluster secret (else PIPPIN_SECRET)")
      ->type_name("FILE")
      ->group("Fabric");
  command.add_flag("--tls", options.tls, "Encrypt tcp, with the cluster secret as the key")
      ->group("Fabric");
  add_etcd_flags(command, options);
  command.add_option("--device", options.device, "The RDMA device, such as mlx5_0")
      ->type_name("NAME")
      ->group("Fabric");
  add_number(command, "--gid-index", "The local GID (default: a routable one)", 0, 65'535,
             [&](unsigned index) { options.gid_index = index; });
  add_number(command, "--traffic-class", "The DSCP and ECN bits of RDMA packets (0)", 0, 255,
             [&](unsigned bits) { options.traffic_class = static_cast<std::uint8_t>(bits); });
  add_duration_flag(command, "--retry-timeout", options.retry_timeout,
                    "How long the NIC waits before it sends again (250ms)")
      ->group("Fabric");
  add_duration_flag(command, "--timeout", options.timeout,
                    "How long to wait for the other side to answer (10s)")
      ->group("Fabric");
  add_number(command, "--queue-depth", "The most verbs in flight per core (128; on tcp 2048)", 1,
             16'384, [&](unsigned depth) { options.queue_depth = depth; });
  add_number(command, "--doorbell-batch",
             "Ring the doorbell once this many verbs wait (32; on tcp 256)", 1, 16'384,
             [&](unsigned verbs) { options.doorbell_batch = verbs; });
}

}  // namespace pippin::apps
