subdir('standin')

board_rules = executable('board-rules', 'boards.c', 'mappings.c', 'pinned.c', 'refusals.c',
  dependencies: support_dep)
board_sim = executable('board-sim', 'boards.c', 'graphs.c', 'lifetime.c', 'lookup.c', 'pages.c',
  'streams.c', dependencies: support_dep)

foreach name : ['desktop', 'nano', 'tx2', 'xavier-4mb', 'xavier-r32', 'orin', 'thor']
  options = ['--no-shim', '--board', name, '--', board_rules]
  if ['nano', 'tx2'].contains(name)
    options += ['-setting_max_*', '-setting_read_only', '-setting_granule', '-setting_fail']
  else
    options += ['-mapping*', '-tegra_*']
  endif
  suites = ['desktop', 'nano', 'orin'].contains(name) ? ['board'] : ['board', 'once']
  test('board-rules-' + name, run, args: ['--simulate'] + options, suite: suites, timeout: 120)
  test('board-model-' + name, run, args: options,
    env: ['LD_LIBRARY_PATH=' + standin_dir, 'PINSHIM_TEST_SIM_ONLY=1', 'BOARD_TEST_MODEL=1'],
    suite: suites, timeout: 120)
endforeach

foreach name : ['desktop', 'orin']
  test('board-sim-' + name, run, args: ['--simulate', '--no-shim', '--board', name, '--', board_sim],
    env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'board', timeout: 300)
endforeach

test('board-sim-10020', run, args: ['--simulate', '--no-shim', '--', board_sim, 'lookup_*'],
  env: ['PINSHIM_TEST_SIM_ONLY=1', 'PINSHIM_BOARD_API=10020'], suite: 'board')

over_standin = ['LD_LIBRARY_PATH=' + standin_dir, 'PINSHIM_TEST_SIM_ONLY=1']
test('board-model-two-addresses', run, suite: 'board',
  args: ['--no-shim', '--board', 'orin', '--',
    executable('board-two-addresses', 'boards.c', 'two_addresses.c', dependencies: support_dep)],
  env: over_standin + ['PINSHIM_BOARD_TWO_ADDRESSES=1'])
test('board-model-10020', run, suite: 'board',
  args: ['--no-shim', '--board', 'nano', '--', board_sim, 'lookup_hides_*'],
  env: over_standin + ['PINSHIM_BOARD_API=10020', 'BOARD_TEST_MODEL=1'])

test('board-identity', run, env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'board',
  args: ['--simulate', '--no-shim', '--',
    executable('board-identity', 'boards.c', 'identity.c', dependencies: support_dep)])

subdir('nvmap')
