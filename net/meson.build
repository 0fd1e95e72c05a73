library_sources += files(
  'address.cc', 'channel.cc', 'control.cc', 'handshake.cc', 'pipe.cc', 'socket.cc', 'stream.cc',
  'dpdk/nics.cc',
  'stack/host.cc', 'stack/lane.cc', 'stack/neighbours.cc', 'stack/outlets.cc',
  'stack/reassembly.cc', 'stack/receiver.cc', 'stack/sender.cc', 'stack/settings.cc',
  'stack/socket.cc',
  'udp/kernel.cc', 'udp/kernel_batch.cc', 'udp/packet.cc', 'udp/socket.cc',
)

# DPDK's flags choose a processor and force a header, so only its plug-in gets them: see
# dpdk/plug_in.h. That has its own copies of the few helpers that it needs.
if optional['dpdk'].found()
  plug_in = shared_library(
    'pippin-dpdk',
    'dpdk/device.cc', 'dpdk/environment.cc', 'dpdk/nics.cc', 'dpdk/port.cc',
    '../base/error.cc', '../base/fail.cc', '../base/fork_guard.cc', '../base/mapping.cc',
    '../base/shared_library.cc', '../base/size.cc', '../base/text.cc', '../runtime/log.cc',
    '../runtime/machine.cc',
    include_directories: includes,
    dependencies: [optional['dpdk'], boost.partial_dependency(compile_args: true, includes: true), fmt, loaded, dependency('dl')],
    gnu_symbol_visibility: 'inlineshidden',
  )
  library_sources += files('dpdk/loader.cc')
  library_sources += custom_target(
    input: ['dpdk/plug_in_image.S', plug_in],
    output: 'plug_in_image.o',
    command: [compiler.cmd_array(), '-DPLUG_IN="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
    env: {'CCACHE_DISABLE': '1'},  # It would not see that the plug-in has changed.
  )
else
  library_sources += files('dpdk/absent.cc')
endif
