extended = executable('pippin_with_ticket_lock', main, ticket_lock, dependencies: commands)
sim_tests = executable('sim_tests', 'commands_test.cc', dependencies: [test_support, json])
test('simulator', sim_tests, depends: [pippin_command, extended], timeout: 900)
test('many seeds', pippin_command, args: ['sim', '--seeds', '30000'], suite: ['long', 'seeds'], timeout: 3600)
test(
  'many seeds of locks', pippin_command,
  args: ['sim', '--locks', '--seeds', '20000'], suite: ['long', 'seeds'], timeout: 3600,
)
test(
  'many seeds of a cluster', pippin_command,
  args: ['sim', '--replicated', '--seeds', '3000'], suite: ['long', 'seeds'], timeout: 3600,
)
test('planted bugs', find_program('plant_bugs'), suite: ['long', 'planted-bugs'], timeout: 3600)
