# The Redis and memcached protocols. `pippin serve` adds only its flags.
server = declare_dependency(
  link_with: static_library(
    'server',
    'buffer.cc', 'core_state.cc', 'entry.cc', 'protocol_session.cc', 'server.cc',
    'listen/calls.cc', 'listen/connection.cc', 'listen/datagrams.cc', 'listen/listeners.cc',
    'memcached/meta.cc', 'memcached/request.cc', 'memcached/session.cc', 'memcached/stats.cc',
    'memcached/text.cc',
    'resp/call.cc', 'resp/client.cc', 'resp/commands.cc', 'resp/dump.cc', 'resp/glob.cc',
    'resp/hashes.cc', 'resp/introspection.cc', 'resp/keys.cc', 'resp/reader.cc', 'resp/session.cc',
    'resp/strings.cc', 'resp/subsequence.cc',
    cpp_args: version_macro,
    dependencies: [
      pippin, dependency('libcrypto', version: '>=3.0'), dependency('liblzf', version: '>=3.6'),
    ],
  ),
)
