examples = []
foreach name : ['echo', 'fan_out', 'guestbook', 'leader', 'remote_stack', 'shout', 'visits']
  examples += executable(name, name + '.cc', dependencies: pippin)
endforeach

# Boost.Beast takes a minute to compile under a sanitizer, where it would test nothing of Pippin's.
if get_option('b_sanitize') == 'none'
  examples += executable(
    'sessions_server', 'sessions/main.cc',
    dependencies: [pippin, dependency('boost', version: '>=1.74')],
  )
endif
