#pragma once

#include <rte_ethdev.h>

#include <set>

#include "base/file_descriptor.h"
#include "net/dpdk/environment.h"
#include "net/stack/device.h"

namespace pippin::net::dpdk {

/// A DPDK Ethernet port, which the destructor closes.
class Port {
 public:
  static constexpr std::uint16_t kDescriptors = 1'024;

  explicit Port(const DeviceName& device);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  std::uint16_t id() const { return id_; }
  bool can_fill_checksums() const;

  /// For a port that is shared with the kernel: a packet socket that gets a copy of each ARP frame.
  /// The NIC cannot tell the stack's from the host's, so they all go to the kernel. Otherwise -1.
  int arp_socket() const { return arp_.get(); }

  /// Starts the port, with whatever RSS and offloads the device supports. `pools` has each core's
  /// buffer pool, and the pools must outlive the port.
  stack::Device::Port start(const stack::Settings& settings, bool fills_checksums,
                            std::span<rte_mempool* const> pools);

 private:
  void check(int result, std::string_view action) const;
  void await_link() const;
  void claim_address(stack::Ip address, std::uint16_t queues, std::uint64_t hashed_fields);

  /// Keeps a second runtime of the process from taking, and then closing, a device that is in use.
  class DeviceLock {
   public:
    explicit DeviceLock(const std::string& name);
    DeviceLock(const DeviceLock&) = delete;
    DeviceLock& operator=(const DeviceLock&) = delete;
    ~DeviceLock();

   private:
    std::set<std::string>::iterator place_;
  };

  std::string name_;
  std::size_t mtu_;
  std::string shared_with_;
  FileDescriptor arp_;
  DeviceLock lock_{name_};
  std::uint16_t id_ = 0;
  rte_eth_dev_info abilities_{};
};

}  // namespace pippin::net::dpdk
