library_sources += files(
  'backlog.cc', 'client.cc', 'client_connection.cc', 'connection.cc', 'hub.cc', 'inbox.cc',
  'offer.cc', 'outbox.cc', 'parcel.cc', 'regions.cc', 'serialize.cc', 'server.cc',
  'server_connection.cc', 'session.cc', 'signature.cc', 'transport.cc',
  'links/doorway.cc', 'links/port.cc', 'links/shm.cc', 'links/sim.cc', 'links/tcp.cc',
  'links/verbs.cc', 'links/verbs_link.cc',
)
