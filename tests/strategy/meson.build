runs = executable('strategy-runs', 'runs.c',
  link_with: [order_lib, coherence_lib], dependencies: support_dep)
foreach setup : [
    ['on the driver itself', ['--board', 'desktop', '--no-shim'], ['strategy', 'once']],
    ['on nano', ['--board', 'nano'], ['strategy']],
    ['mirrored', ['--board', 'nano', '--strategy', 'mirror'], ['strategy', 'once']],
  ]
  test('runs ' + setup[0], run, args: ['--simulate'] + setup[1] + ['--', runs],
    suite: setup[2], timeout: 300)
endforeach

test('runs beside a chunked range', run, suite: ['strategy', 'once'], timeout: 300,
  args: ['--simulate', '--board', 'xavier-4mb', '--', runs,
    'nor_does_one_of_a_neighbour_without_devicemap'])

blocks = executable('strategy-blocks', 'blocks.c',
  link_with: [order_lib, coherence_lib], dependencies: support_dep)
test('blocks', run, args: ['--simulate', '--board', 'nano', '--', blocks],
  env: ['PINSHIM_TEST_SIM_ONLY=1'], suite: 'strategy', timeout: 300)
