#pragma once

#include "fs/client/block_reservation.h"
#include "fs/client/session.h"
#include "fs/rules.h"

namespace pippin::fs {

/// A client's view of the file system: the inodes that the client has leases on, including all of
/// its own changes to them.
///
/// An operation is a function that never parks. If it lacks a lease, a block's contents or space,
/// it is unwound before it has changed anything, and runs again once the missing thing is there. So
/// every operation is atomic, and holds nothing while it waits.
class Client final : private Site {
 public:
  /// `keep` is kept alive until the session has ended.
  Client(std::string_view url, const Options& options, Credentials credentials,
         std::shared_ptr<void> keep = {});
  ~Client() override;

  /// Makes a client that the child of a `fork` never destroys, since the session belongs to the
  /// parent.
  static std::shared_ptr<Client> make(std::string_view url, const Options& options,
                                      Credentials credentials, std::shared_ptr<void> keep = {});

  static Client& of(const FileSystem& file_system) { return *file_system.client_; }
  static FileSystem wrap(std::shared_ptr<Client> client) { return FileSystem{std::move(client)}; }

  /// Runs `work` as an operation, and returns its result. Parks.
  template <class Work>
  auto atomically(Work work) {
    if constexpr (std::is_void_v<decltype(work())>) {
      repeat(work);
    } else {
      std::optional<decltype(work())> result;
      repeat([&] { result.emplace(work()); });
      return std::move(*result);
    }
  }

  // For use inside an operation. An operation that commits twice must obtain everything that the
  // second commit needs before it makes the first.

  const Credentials& credentials() const override { return credentials_; }
  const Inode& read(InodeNumber number) override { return leased(number, false); }
  Inode& write(InodeNumber number) override { return leased(number, true); }
  Status status(InodeNumber number);
  std::vector<DirectoryEntry> list(InodeNumber number);

  /// The time of the operation.
  std::int64_t now() const { return now_; }
  InodeNumber new_number() { return next_number_++; }

  void commit(const decltype(Entry::change)& change);
  void change(InodeNumber number, const Change& change);

  /// Keeps an inode alive after its last name is removed, until each `hold` has had its `drop`.
  void hold(InodeNumber number) { ++handles_[number]; }

  // Each of these runs as one operation, or as one operation per MiB of data. They park.

  void drop(InodeNumber number, std::uint64_t count = 1) noexcept;
  std::size_t read_file(InodeNumber number, std::uint64_t offset, std::span<char> into);

  /// Appends if there is no offset.
  void write_file(InodeNumber number, std::optional<std::uint64_t> offset, std::string_view bytes);

  void sync() {
    check_core();
    session_.flush(session_.log().head());
  }
  Usage usage();

 private:
  void check_core() const;
  /// What one operation has asked for so far.
  struct Needs {
    enum class Lack { kLease, kBlocks, kReservation, kRoom };

    Lack lack{};
    std::vector<Want> leases{};
    std::vector<InodeNumber> gone{};
    std::vector<FileBlock> blocks{};
    std::map<std::pair<std::uint32_t, std::uint64_t>, std::string>
        fetched{};  ///< Keyed by block number and checksum.
    BlockReservation::Amount reservation{};
  };

  /// Thrown to unwind an operation that lacks something.
  struct Lacking {};

  void repeat(FunctionRef<void()> work);
  [[noreturn]] void lack(Needs::Lack what);
  void supply(Needs& needs);
  void need_room(std::size_t bytes);
  void need_reservation(BlockReservation::Amount amount);

  // Leases, in leases.cc.
  Inode& leased(InodeNumber number, bool writes);
  void acquire(Needs& needs);
  void take(Grant grant);
  void apply_recalls(const std::vector<Release>& recalls);
  void shed();
  void give_up(const Release& lease);

  // Contents, in contents.cc.
  std::string_view contents_of(InodeNumber number, std::uint32_t index, const Block& block);
  void fetch_blocks(Needs& needs);
  std::size_t read_piece(InodeNumber number, std::uint64_t offset, std::span<char> into);
  void write_piece(InodeNumber number, std::uint64_t offset, std::string_view bytes);
  std::uint64_t& logged_at(std::uint32_t block) const {
    return reinterpret_cast<std::uint64_t*>(log_positions_.data())[block];
  }

  Inode& create(InodeNumber number) override;
  void destroy(InodeNumber number) override { inodes_.erase(number); }
  void note_orphan(InodeNumber number) override { orphan_ = number; }
  void release(const Release& lease) override { inodes_.erase(lease.inode); }

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  sched::ForkMark made_;
  std::shared_ptr<void> keep_;
  Credentials credentials_;
  Inodes inodes_;
  std::unordered_map<InodeNumber, std::uint64_t> handles_;
  InodeNumber next_number_;
  InodeNumber orphan_ = 0;
  std::int64_t now_ = 0;
  std::uint64_t operations_ = 0;
  Needs* needs_ = nullptr;
  bool is_acquiring_ = false;
  std::uint64_t last_release_ = 0;
  std::uint64_t hurried_to_ = 0;
  BlockReservation reservation_;
  Session session_;  // Declared late, so that its fibers end before the members that they use.
  Mapping log_positions_;
};

}  // namespace pippin::fs
