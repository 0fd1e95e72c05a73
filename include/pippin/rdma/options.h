#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace pippin::rdma {

/// How to reach a memory node. The defaults suit most machines.
struct Options {
  /// The cluster secret. If empty, that of `PIPPIN_SECRET`. A node beyond loopback requires one.
  std::string secret{};

  /// How long to wait for the memory node to connect or to answer a request.
  std::chrono::milliseconds timeout = std::chrono::seconds{10};

  /// The most verbs that one core may have queued or in flight, from 1 to 16,384. By default 128,
  /// and 2,048 on `tcp`.
  std::optional<unsigned> queue_depth{};

  /// A core rings the doorbell once this many verbs wait, or when it has no fiber left to run. By
  /// default 32, and 256 on `tcp`.
  std::optional<unsigned> doorbell_batch{};

  /// `shm://` only: whether the embedded node takes all its memory from the kernel at once, so that
  /// no write waits for a fresh page.
  bool prefault = false;

  /// `tcp` only: whether to encrypt, with a key made from the secret. Both sides must agree.
  /// RPC and the file system refuse it.
  bool tls = false;

  /// `verbs` only: the RDMA device, such as `mlx5_0`. If empty, the one that routes to the node.
  std::string device{};

  /// `verbs` only: the local GID to send from. By default a routable one.
  std::optional<unsigned> gid_index{};

  /// `verbs` only: the traffic class (DSCP and ECN bits) of every packet.
  std::uint8_t traffic_class = 0;

  /// `verbs` only: how long the NIC waits for an acknowledgement before each of its 7 retries.
  std::chrono::milliseconds retry_timeout{250};

  /// For a cluster whose etcd uses TLS, as PEM files. `etcd_ca` is the authority that signed etcd's
  /// certificates, and setting it turns TLS on. `etcd_cert` and `etcd_key` are this client's
  /// certificate and key, if etcd asks for them.
  std::string etcd_ca{};
  std::string etcd_cert{};
  std::string etcd_key{};
};

}  // namespace pippin::rdma
