#pragma once

// All of Pippin's public interface.
//
// A call that parks, or needs the calling core, throws `Errc::kMisuse` outside a runtime, unless it
// says that a thread may call it. One that parks may throw `Cancelled`. The namespaces `sched`,
// `runtime`, `net::raw` and `rpc::wire` are here for the templates, and not for programs to name.

#include <pippin/error.h>
#include <pippin/fs/file_system.h>
#include <pippin/histogram.h>
#include <pippin/kv/locks.h>
#include <pippin/kv/pipeline.h>
#include <pippin/kv/remote.h>
#include <pippin/kv/store.h>
#include <pippin/kv/typed.h>
#include <pippin/net/address.h>
#include <pippin/net/stream.h>
#include <pippin/net/udp.h>
#include <pippin/rdma/memory.h>
#include <pippin/rpc/buffer.h>
#include <pippin/rpc/client.h>
#include <pippin/rpc/serialize.h>
#include <pippin/rpc/server.h>
#include <pippin/runtime/blocking.h>
#include <pippin/runtime/embedded.h>
#include <pippin/runtime/file.h>
#include <pippin/runtime/metrics.h>
#include <pippin/runtime/runtime.h>
#include <pippin/runtime/service.h>
#include <pippin/runtime/sharded.h>
#include <pippin/runtime/signals.h>
#include <pippin/runtime/simulate.h>
#include <pippin/sched/cancel.h>
#include <pippin/sched/channel.h>
#include <pippin/sched/fiber.h>
#include <pippin/sched/fiber_local.h>
#include <pippin/sched/future.h>
#include <pippin/sched/sync.h>
#include <pippin/sched/time.h>
#include <pippin/sched/wait_any.h>
#include <pippin/size.h>
