library_sources += files(
  'agent.cc', 'claims.cc', 'departure.cc', 'feed.cc', 'look.cc', 'map.cc', 'mender.cc',
  'merged_walk.cc', 'open.cc', 'peer.cc', 'plan.cc', 'router.cc', 'routes.cc', 'settler.cc',
  'view.cc',
)
