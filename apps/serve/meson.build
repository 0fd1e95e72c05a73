command_sources += files('command.cc')
serve = declare_dependency(
  link_with: static_library(
    'serve',
    'buffer.cc', 'calls.cc', 'config_file.cc', 'connection.cc', 'datagrams.cc', 'desk.cc',
    'dialogue.cc', 'doors.cc', 'entry.cc', 'keyspace.cc', 'server.cc',
    'memcached/meta.cc', 'memcached/request.cc', 'memcached/session.cc', 'memcached/stats.cc',
    'memcached/text.cc',
    'resp/call.cc', 'resp/client.cc', 'resp/commands.cc', 'resp/dump.cc', 'resp/glob.cc',
    'resp/hashes.cc', 'resp/introspection.cc', 'resp/keys.cc', 'resp/reader.cc', 'resp/session.cc',
    'resp/strings.cc', 'resp/subsequence.cc',
    cpp_args: version_macro,
    dependencies: [
      pippin,
      dependency('libcrypto', version: '>=3.0'),
      dependency('liblzf', version: '>=3.6'),
      dependency('tomlplusplus', version: '>=3.3'),
    ],
  ),
)
