library_sources += files('client.cc', 'membership.cc', 'registration.cc', 'simulated.cc')

# The command always needs it, and the library only for etcd.
json = dependency(
  'nlohmann_json', version: '>=3.10.5',
  required: get_option('etcd').enabled() or not meson.is_subproject(),
)
if optional['etcd'].found() and json.found()
  library_parts += static_library(
    'etcd', 'gateway.cc', 'http.cc',
    include_directories: includes, dependencies: [linked, optional['etcd'], json],
  )
  linked += optional['etcd']
else
  library_sources += files('absent.cc')
endif
