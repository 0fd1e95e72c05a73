library_sources += files('agreement.cc', 'registration.cc', 'simulated.cc')

curl = dependency('libcurl', required: get_option('etcd'))
etcd_json = dependency('nlohmann_json', required: get_option('etcd'))
if curl.found() and etcd_json.found()
  library_parts += static_library(
    'etcd', 'gateway.cc', 'http.cc', include_directories: includes, dependencies: [curl, etcd_json],
  )
  library_dependencies += curl
else
  library_sources += files('absent.cc')
endif
