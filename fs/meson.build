# In units of its own, so that a program which has no use for it does not link with LZ4.
library_parts += static_library(
  'fs',
  'inode.cc', 'log.cc', 'rules.cc',
  'agent/agent.cc', 'agent/catch_up.cc', 'agent/chain.cc', 'agent/chain_member.cc',
  'agent/client_service.cc', 'agent/embedded.cc', 'agent/head.cc', 'agent/head_link.cc',
  'agent/log_ingester.cc', 'agent/relay.cc',
  'client/block_reservation.cc', 'client/client.cc', 'client/contents.cc', 'client/file_system.cc',
  'client/leases.cc', 'client/paths.cc', 'client/session.cc',
  'storage/check.cc', 'storage/disk.cc', 'storage/journal.cc', 'storage/label.cc',
  'storage/payload.cc', 'storage/replica.cc', 'storage/state.cc',
  include_directories: includes,
  dependencies: [linked, loaded],
)
