order_lib = static_library('order', 'scene.c', dependencies: support_dep)

# Name, boards, environment. `desktop` has no shim, and checks the cases against the driver.
order_programs = [
  ['pushes', ['desktop', 'nano', 'xavier-4mb'], []],
  ['streams', ['nano'], []],
  ['timelines', ['nano'], []],
  ['races', ['nano', 'xavier-4mb'], []],
  ['endings', ['nano', 'xavier-4mb'], []],
  ['captures', ['desktop', 'nano'], []],
  ['callbacks', ['desktop', 'nano', 'xavier-4mb'], []],
  ['steps', ['desktop', 'nano'], []],
  ['costs', ['nano'], []],
  ['exchanges', ['nano'], []],
  ['flags', ['desktop', 'nano'], []],
  ['losses', ['nano'], []],
  ['reach', ['nano'], ['PINSHIM_REACH=arguments']],
  ['budget', ['nano', 'xavier-4mb'], ['PINSHIM_TEST_SIM_ONLY=1']],
  ['files', ['nano'], ['PINSHIM_TEST_SIM_ONLY=1']],
  ['scheduling', ['nano'], []],
]

foreach program : order_programs
  exe = executable('order-' + program[0], program[0] + '.c',
    link_with: [order_lib, coherence_lib], dependencies: support_dep)
  foreach board : program[1]
    name = program[0] + ' ' + board
    options = ['--log', program[0] == 'steps' ? 'info' : 'warn']
    if program[0] == 'losses'
      options = []
    endif
    if board == 'desktop'
      options = ['--no-shim']
    elif program[0] != 'scheduling'
      options += '--report=' + join_paths(meson.current_build_dir(), name + '.json')
    endif
    only = []
    if name == 'budget xavier-4mb'
      only = ['waiting_*']
    elif ['races', 'endings'].contains(program[0])
      only = [board.split('-')[0] + '_*']
    endif
    test(name, run, env: program[2], suite: 'order', timeout: 300,
      args: ['--simulate', '--board', board] + options + ['--', exe] + only)
  endforeach
  if program[0] == 'flags'
    test('flags by arguments', run, suite: ['order', 'once'], timeout: 300,
      args: ['--simulate', '--board', 'nano', '--reach', 'arguments', '--', exe])
  endif
  if program[0] == 'steps'
    # Today's real driver refuses the memory operations of that time, by which the cases hold streams.
    test('steps on CUDA 10.2', run, env: ['PINSHIM_BOARD_API=10020', 'PINSHIM_TEST_SIM_ONLY=1'],
      args: ['--simulate', '--board', 'nano', '--log=info', '--', exe], suite: 'order', timeout: 300)
  endif
endforeach
