library_sources += files(
  'address.cc', 'control.cc', 'pipe.cc', 'socket.cc', 'stream.cc',
  'dpdk/nics.cc',
  'stack/host.cc', 'stack/lane.cc', 'stack/neighbours.cc', 'stack/outlets.cc',
  'stack/reassembly.cc', 'stack/receiver.cc', 'stack/sender.cc', 'stack/settings.cc',
  'stack/socket.cc',
  'udp/kernel.cc', 'udp/kernel_batch.cc', 'udp/packet.cc', 'udp/socket.cc',
)

# DPDK's flags choose a processor and force a header, so only its own sources get them. Programs link
# with four of its libraries, which load the drivers when they are needed.
dpdk = dependency('libdpdk', include_type: 'system', required: get_option('dpdk'))
if dpdk.found()
  library_parts += static_library(
    'dpdk', 'dpdk/device.cc', 'dpdk/environment.cc', 'dpdk/port.cc',
    include_directories: includes,
    dependencies: dpdk.partial_dependency(compile_args: true, includes: true),
  )
  foreach name : ['rte_ethdev', 'rte_mbuf', 'rte_mempool', 'rte_eal']
    library_dependencies += compiler.find_library(
      name, dirs: dpdk.get_variable(pkgconfig: 'libdir'),
    )
  endforeach
else
  library_sources += files('dpdk/absent.cc')
endif
