host_pointers = executable('host-pointers', 'launches.c', 'layouts.c', 'nodes.c', 'numbers.c',
  'values.c', 'words.c', dependencies: support_dep)

# A case whose name starts with new_ needs calls from after CUDA 10.2, and old_ needs them gone.
everywhere = ['launch_*', 'node_*', 'value_*', 'layout_*']
numbers = ['number_*']
# Name, the launcher's options, further cases, and whether the driver is that of CUDA 10.2.
foreach setup : [
    ['nano', ['nano'], everywhere + numbers + ['nano_*', 'new_*'], false],
    ['nano with CUDA 10.2', ['nano'], everywhere + numbers + ['nano_*', 'old_*'], true],
    ['mirrors', ['nano', '--strategy=mirror'], everywhere + numbers, false],
    ['xavier-4mb', ['xavier-4mb'], everywhere + numbers, true],
    ['xavier-r32', ['xavier-r32'], ['launch_*', 'node_*', 'layout_*'], true],
    ['orin, always', ['orin', '--host-pointers=always'], everywhere + ['always_*', 'new_*'], false],
    ['nano, always', ['nano', '--host-pointers=always'], ['always_*'], false],
    ['orin', ['orin'], everywhere + numbers + ['untranslated_*', 'new_*'], false],
    ['nano, never', ['nano', '--host-pointers=never'], ['untranslated_*', 'never_*'], false],
    ['the tests themselves', ['desktop', '--no-shim'],
     ['launch_*', 'node_*', 'value_*', 'new_launch_*', 'new_node_*'], false],
  ]
  test('host pointers, ' + setup[0], run,
    args: ['--simulate', '--log=warn', '--board'] + setup[1] + ['--', host_pointers] + setup[2],
    env: ['PINSHIM_BOARD_TWO_ADDRESSES=' + (setup[1][0] == 'desktop' ? '0' : '1')] +
      (setup[3] ? ['PINSHIM_BOARD_API=10020'] : []),
    suite: 'reach', timeout: 120)
endforeach

foreach board : ['nano', 'orin']
  test('a fault explains itself on ' + board, run, env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'reach',
    args: ['--simulate', '--board', board, '--', host_pointers, 'fault_*'])
endforeach

test('layout probe', run, suite: 'reach', args: ['--no-shim', '--',
  executable('layout-probe', 'probe.c', link_with: shim_core, dependencies: support_dep)])

test('the simulator says what it lacks', run, env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'reach',
  args: ['--simulate', '--no-shim', '--board', 'nano', '--',
    executable('lacks', 'lacks.c', dependencies: support_dep)])

# ThreadSanitizer puts a signal off until the call is over, and reports an exit from its handler.
test('host functions and exit in the simulator', run, env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'reach',
  args: ['--simulate', '--no-shim', '--',
    executable('host-thread', 'host_thread.c', dependencies: support_dep)] +
    (get_option('b_sanitize') == 'thread' ? ['-exit_*'] : []))

handover = executable('handover', 'handover.c', dependencies: support_dep)
foreach setup : [['desktop', '--no-shim'], ['nano'], ['desktop', '--strategy=mirror']]
  test('interprocess events on ' + ' '.join(setup), run, suite: 'reach', timeout: 120,
    args: ['--simulate', '--board'] + setup + ['--', handover])
endforeach

