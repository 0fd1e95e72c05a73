library_sources += files(
  'backlog.cc', 'client.cc', 'client_connection.cc', 'connection.cc', 'core_context.cc', 'inbox.cc',
  'message_buffer.cc', 'offer.cc', 'outbox.cc', 'regions.cc', 'server.cc', 'server_connection.cc',
  'session.cc', 'transport.cc',
  'links/port.cc', 'links/shm.cc', 'links/sim.cc', 'links/socket_listener.cc', 'links/tcp.cc',
  'links/verbs.cc', 'links/verbs_link.cc',
  'wire/serialize.cc', 'wire/signature.cc',
)
