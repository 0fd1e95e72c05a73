check_models = find_program('check')
test('models', check_models, suite: 'models', timeout: 600)
test('larger models', check_models, args: '--full', suite: ['long', 'seeds'], timeout: 1800)
