# In units of its own, so that a program which has no use for it does not link with LZ4.
library_parts += static_library(
  'fs',
  'inode.cc', 'log.cc', 'rules.cc',
  'agent/agent.cc', 'agent/catch_up.cc', 'agent/chain.cc', 'agent/check.cc', 'agent/disk.cc',
  'agent/embedded.cc', 'agent/front_desk.cc', 'agent/head.cc', 'agent/head_link.cc',
  'agent/intake.cc', 'agent/journal.cc', 'agent/label.cc', 'agent/membership.cc',
  'agent/payload.cc', 'agent/relay.cc', 'agent/replica.cc', 'agent/state.cc',
  'client/client.cc', 'client/contents.cc', 'client/file_system.cc', 'client/leases.cc',
  'client/paths.cc', 'client/session.cc', 'client/stock.cc',
  include_directories: includes,
  dependencies: [linked, loaded],
)
