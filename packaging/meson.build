install_subdir('../include/pippin', install_dir: get_option('includedir'))
install_subdir('../workloads', install_dir: get_option('datadir') / 'pippin')
install_data('../tools/gdb/pippin.py', install_dir: get_option('datadir') / 'pippin' / 'gdb')

# On a Debian without dpkg-dev, meson chooses lib64, where neither CMake nor pkg-config looks.
is_on_debian = import('fs').exists('/etc/debian_version')
searched_dir = is_on_debian and get_option('libdir') == 'lib64' ? 'lib' : get_option('libdir')

cmake_dir = searched_dir / 'cmake' / 'pippin'
install_data('pippinConfig.cmake', install_dir: cmake_dir)
configure_file(
  input: 'pippinConfigVersion.cmake.in',
  output: 'pippinConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version()},
  install_dir: cmake_dir,
)

install_data(
  '../tools/dashboards/alerts.yml', '../tools/dashboards/grafana.json',
  install_dir: get_option('datadir') / 'pippin',
)
install_data('serve.toml', install_dir: get_option('datadir') / 'pippin')
configure_file(
  input: 'pippin-serve.service.in',
  output: 'pippin-serve.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)

# A library that pippin.pc named under Requires would pass its compiler flags on to programs. So
# each is there by its linker flags alone.
link_flags = ['-L${archive}', '-lpippin']
pkg_config = find_program('pkg-config', 'pkgconf')
foreach library : linked
  if library.type_name() == 'pkgconfig'
    link_flags += run_command(
      pkg_config, '--libs', library.name(),
      env: {'PKG_CONFIG_PATH': ':'.join(get_option('pkg_config_path'))}, check: true,
    ).stdout().split()
  elif library.type_name() == 'system' and library.name() == 'threads'
    link_flags += '-pthread'
  else
    link_flags += library.partial_dependency(link_args: true, links: true)
  endif
endforeach

import('pkgconfig').generate(
  name: 'pippin',
  description: 'Fibers, RDMA, RPC and a key-value store on disaggregated memory',
  install_dir: searched_dir / 'pkgconfig',
  libraries: link_flags,
  extra_cflags: [stack_probes, '-I${headers}'],
  variables: ['headers=${includedir}', 'archive=${prefix}' / get_option('libdir')],
  uninstalled_variables: {
    'headers': meson.project_source_root() / 'include', 'archive': meson.project_build_root(),
  },
)
