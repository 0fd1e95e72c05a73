library_sources += files(
  'batch.cc',
  'buffer_pool.cc',
  'connection.cc',
  'fabric.cc',
  'messenger.cc',
  'node/channel.cc',
  'node/handshake.cc',
  'node/ledger.cc',
  'node/remote_node.cc',
  'node/server.cc',
  'shm/embedded.cc',
  'shm/execute.cc',
  'shm/fabric.cc',
  'shm/mailboxes.cc',
  'shm/transport.cc',
)
subdir('verbs')
