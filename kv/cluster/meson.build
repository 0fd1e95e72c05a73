library_sources += files(
  'agent.cc', 'agreement.cc', 'claims.cc', 'feed.cc', 'look.cc', 'map.cc', 'mender.cc',
  'merged_walk.cc', 'open.cc', 'peer.cc', 'plan.cc', 'router.cc', 'routes.cc', 'settler.cc',
  'simulated.cc',
)

curl = dependency('libcurl', required: get_option('etcd'))
etcd_json = dependency('nlohmann_json', required: get_option('etcd'))
if curl.found() and etcd_json.found()
  library_parts += static_library(
    'etcd', 'etcd.cc', 'http.cc', include_directories: includes, dependencies: [curl, etcd_json],
  )
  library_dependencies += curl
else
  library_sources += files('absent.cc')
endif
