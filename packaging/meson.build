install_subdir('../include/pippin', install_dir: get_option('includedir'))
install_subdir('../workloads', install_dir: get_option('datadir') / 'pippin')
install_data('../tools/gdb/pippin.py', install_dir: get_option('datadir') / 'pippin' / 'gdb')

cmake_dir = get_option('libdir') / 'cmake' / 'pippin'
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
