graphics_peers = executable('graphics-peers', 'peers.c', dependencies: support_dep)
graphics_kept = executable('graphics-kept', 'buffer.c', 'old_graphs.c', 'textures.c',
  dependencies: support_dep)

# A case whose name starts with new_ needs calls from after CUDA 10.2.
foreach setup : [
    ['nano', ['nano'], [], []],
    ['nano with CUDA 10.2', ['nano'], ['-new_*'], ['PINSHIM_BOARD_API=10020']],
    ['the tests themselves', ['desktop', '--no-shim'], [], []],
  ]
  test('order with OpenGL and EGL, ' + setup[0], run, suite: 'graphics', timeout: 120,
    args: ['--simulate', '--board'] + setup[1] + ['--', graphics_peers] + setup[2],
    env: ['PINSHIM_TEST_SIM_ONLY=1'] + setup[3])
endforeach

# Cases for one kind of range start with rescued_ or accepted_.
foreach setup : [
    ['nano', ['nano'], ['-accepted_*'], []],
    ['nano with CUDA 10.2', ['nano'], ['-accepted_*', '-new_*'], ['PINSHIM_BOARD_API=10020']],
    ['mirrors', ['nano', '--strategy=mirror'], ['-accepted_*'], []],
    ['orin', ['orin'], ['-rescued_*'], ['PINSHIM_BOARD_TWO_ADDRESSES=1']],
  ]
  test('graphs and textures, ' + setup[0], run, suite: 'graphics', timeout: 120, env: setup[3],
    args: ['--simulate', '--log=error', '--board'] + setup[1] + ['--', graphics_kept] + setup[2])
endforeach
