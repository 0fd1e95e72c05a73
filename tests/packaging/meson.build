if get_option('b_sanitize') == 'none'
  check = find_program('check')
  test('installed', check, args: ['installed', meson.project_build_root()], timeout: 600)
  test('subproject', check, args: 'subproject', suite: ['long', 'packaging'], timeout: 1800)
  test('debian packages', check, args: 'debian', suite: ['long', 'packaging'], timeout: 1800)
endif
