#include "rdma/shm/fabric.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <optional>

#include <pippin/runtime/runtime.h>
#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/node/node_state.h"
#include "rdma/node/remote_node.h"
#include "rdma/shm/embedded.h"
#include "rdma/shm/mailboxes.h"
#include "rdma/shm/transport.h"
#include "runtime/log.h"
#include "runtime/machine.h"

// A named node passes its clients two anonymous files over a local socket. Unlike files in
// /dev/shm, they are not bound by that mount's size, and vanish with their last user.
namespace pippin::rdma::shm {
namespace {

constexpr std::uint32_t kNamedNodeClients = 512;

net::Address node_address(const Url& url) {
  return address_of(url.place, "pippin", "a memory node");
}

FileDescriptor try_make_file(std::uint64_t size, unsigned flags) {
  FileDescriptor file{::memfd_create("pippin", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags)};
  const bool made = file && ::ftruncate(file.get(), static_cast<off_t>(size)) == 0 &&
                    ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
  return made ? std::move(file) : FileDescriptor{};
}

/// Creates a file on reserved huge pages, or returns an empty descriptor if there are too few. The
/// pages are allocated up front, because a missing page would cause a SIGBUS later.
FileDescriptor try_make_file_of_reserved_pages(std::uint64_t size) {
  constexpr unsigned kOnHugePages = MFD_HUGETLB | (std::countr_zero(kHugePage) << MAP_HUGE_SHIFT);
  FileDescriptor file = try_make_file(size, kOnHugePages);
  const bool is_whole = file && ::fallocate(file.get(), 0, 0, static_cast<off_t>(size)) == 0;
  return is_whole ? std::move(file) : FileDescriptor{};
}

Memory map_node(const FileDescriptor& region, std::uint64_t size, const FileDescriptor& mailboxes,
                std::uint32_t clients) {
  Memory memory{Mapping::of_file(region.get(), round_up(size, kHugePage)),
                Mapping::of_file(mailboxes.get(), Mailboxes::size_for(clients))};
  ::madvise(memory.region.data(), memory.region.size(), MADV_HUGEPAGE);
  runtime::interleave_over_numa_nodes(memory.region.bytes());
  return memory;
}

/// Shuts down the node's side of the connection, and returns whether the client closed its side
/// within 100 ms. A client closes only after its last verb.
bool hang_up(net::Channel& channel) {
  ::shutdown(channel.stream().fd(), SHUT_WR);
  try {
    const Time limit = Clock::now() + std::chrono::milliseconds{100};
    for (std::byte ignored{};;) channel.stream().receive({&ignored, 1}, limit);
  } catch (const Error& error) {
    return error.code() != Errc::kTimedOut;
  }
}

class NamedServer final : public FabricServer {
 public:
  NamedServer(const Url& url, const NodeOptions& options)
      : url_{url},
        size_{options.memory},
        listener_{listen_for_clients(node_address(url), options)},
        region_{try_make_file_of_reserved_pages(round_up(size_, kHugePage))},
        is_reserved_{region_},
        mailboxes_{make_file(Mailboxes::size_for(kNamedNodeClients))},
        permits_{Mapping::of_file(mailboxes_.get(), Mailboxes::size_for(kNamedNodeClients))} {
    if (!region_) region_ = make_file(round_up(size_, kHugePage));
  }

  net::Socket& listener() override { return listener_; }
  std::string url() const override { return url_.to_string(); }
  std::uint32_t max_clients() const override { return kNamedNodeClients; }

  MutableBytes region() override {
    if (!own_view_) own_view_ = map(size_);
    return own_view_->region.bytes();
  }

  void release(Extent extent) override {
    if (is_reserved_) return;
    ::fallocate(region_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(extent.start.offset), static_cast<off_t>(extent.size));
  }

  void serve(net::Channel& channel, const Membership& membership, Answer answer) override {
    std::atomic<std::uint16_t>& permit = Mailboxes::permit_of(permits_.data(), membership.client);
    permit = membership.client.incarnation;
    channel.stream().send_file(region_, channel.deadline());
    channel.stream().send_file(mailboxes_, channel.deadline());
    FileDescriptor alarm;
    std::exception_ptr end;
    try {
      alarm = channel.stream().receive_file(channel.deadline());
      answer_requests(channel, answer);
    } catch (...) {
      end = std::current_exception();
    }
    const Shield shield;
    permit = 0;
    if (!hang_up(channel)) interrupt_client(alarm);
    std::rethrow_exception(end);
  }

  Memory map(std::uint64_t size) const {
    return map_node(region_, size, mailboxes_, max_clients());
  }

 private:
  Url url_;
  std::uint64_t size_;
  std::optional<Memory> own_view_;
  net::Socket listener_;
  FileDescriptor region_;
  bool is_reserved_;
  FileDescriptor mailboxes_;
  Mapping permits_;
};

class NamedFabric final : public Fabric {
 public:
  NamedFabric(const Url& url, Options options, bool lasts)
      : url_{url}, address_{node_address(url)}, options_{std::move(options)}, lasts_{lasts} {}

  std::unique_ptr<Transport> connect(runtime::Core& core) override {
    const Memory* memory = nullptr;
    std::unique_ptr<Permit> permit;
    auto node = std::make_unique<RemoteNode>(
        core, url_.to_string(), std::vector{address_}, options_,
        [&](net::Channel& channel, const Membership& membership) {
          const FileDescriptor region = channel.stream().receive_file(channel.deadline());
          const FileDescriptor mailboxes = channel.stream().receive_file(channel.deadline());
          memory = &map_once(membership, region, mailboxes);
          permit = std::make_unique<Permit>(*memory, membership.client, url_.to_string());
          channel.stream().send_file(permit->alarm(), channel.deadline());
        });
    if (lasts_) permit.reset();  // A lasting client keeps its mapping, so it is never fenced.
    return make_transport(core, *memory, std::move(node), {.outlasts_node = lasts_},
                          std::move(permit));
  }

 private:
  /// The cores share one mapping, and so one set of page tables.
  const Memory& map_once(const Membership& membership, const FileDescriptor& region,
                         const FileDescriptor& mailboxes) {
    instance_.check(membership);
    const std::scoped_lock lock{mutex_};
    if (!memory_)
      memory_ = map_node(region, membership.region_size, mailboxes, membership.max_clients);
    return *memory_;
  }

  Url url_;
  net::Address address_;
  Options options_;
  bool lasts_;
  std::mutex mutex_;
  std::optional<Memory> memory_;
  KnownInstance instance_;
};

}  // namespace

net::Address address_of(std::string_view name, std::string_view kind, std::string_view what) {
  constexpr std::size_t kLongestName = 64;
  const bool plain = std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  });
  if (name.empty() || name.size() > kLongestName || !plain) {
    fail(Errc::kInvalidArgument,
         "{} does not name {}; write shm://NAME, with up to {} letters, digits, dots, hyphens and "
         "underscores",
         quote(fmt::format("shm://{}", name)), what, kLongestName);
  }
  return net::abstract_address(fmt::format("{}/{}/{}", kind, ::geteuid(), name));
}

FileDescriptor make_file(std::uint64_t size) {
  FileDescriptor file = try_make_file(size, 0);
  if (!file) {
    fail(Errc::kUnavailable, "cannot create {} of shared memory: {}; check ulimit -f and -n",
         format_size(size), describe_errno(errno));
  }
  return file;
}

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory) {
  if (!url.place.empty()) return std::make_unique<NamedFabric>(url, options, /*lasts=*/false);
  return make_embedded_node(embedded_memory, core_count(), options.prefault);
}

std::shared_ptr<Fabric> open_lasting_fabric(const Url& url, const Options& options) {
  return std::make_unique<NamedFabric>(url, options, /*lasts=*/true);
}

std::unique_ptr<FabricServer> open_server(runtime::Core& /*core*/, const Url& url,
                                          const NodeOptions& options) {
  return std::make_unique<NamedServer>(url, options);
}

Memory map_exported(const FabricServer& fabric_server, std::uint64_t size) {
  return dynamic_cast<const NamedServer&>(fabric_server).map(size);
}

}  // namespace pippin::rdma::shm
