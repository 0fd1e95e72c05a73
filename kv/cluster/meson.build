library_sources += files(
  'agent.cc', 'checkpoints.cc', 'claims.cc', 'departure.cc', 'feed.cc', 'look.cc', 'map.cc',
  'mender.cc', 'merged_walk.cc', 'open.cc', 'peer.cc', 'placement.cc', 'plan.cc', 'reachability.cc',
  'room.cc', 'router.cc', 'routes.cc', 'settler.cc', 'view.cc',
)
