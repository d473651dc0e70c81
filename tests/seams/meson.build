seams = executable('seams', 'scene.c', 'geometry.c', 'forms.c', 'fill.c', 'graph.c',
  'copies.c', 'batches.c', 'memsets.c', 'graphs.c', 'pointers.c', 'contexts.c',
  dependencies: support_dep)

# A low ceiling gives a small range many seams. On `desktop` its pieces are adjacent on the device,
# so it stays chunked when a device pointer is asked for; on a Xavier it becomes mapped.
low_ceiling = 'PINSHIM_BOARD_MAX_RANGE=200K'
cuda_10_2 = 'PINSHIM_BOARD_API=10020'
foreach setup : [
    ['the tests themselves', ['--board', 'desktop', '--no-shim'], []],
    ['chunked in place', ['--board', 'desktop'], [low_ceiling]],
    ['chunked, then mapped', ['--board', 'xavier-4mb'], [low_ceiling]],
    ['chunked on CUDA 10.2', ['--board', 'xavier-4mb'], [low_ceiling, cuda_10_2]],
    ['pageable, then mapped', ['--board', 'nano'], []],
    ['pageable on CUDA 10.2', ['--board', 'nano'], [cuda_10_2]],
    ['mirrored', ['--board', 'nano', '--strategy', 'mirror'], []],
  ]
  test('seams, ' + setup[0], run, args: ['--simulate'] + setup[1] + ['--', seams],
    env: setup[2] + ['PINSHIM_BOARD_DEVICES=2'], timeout: 300,
    suite: setup[0].endswith('then mapped') ? ['seams'] : ['seams', 'once'])
endforeach

field = executable('field', 'field.c', dependencies: support_dep)
foreach setup : [
    ['without the shim', ['--no-shim']],
    ['by default', []],
    ['when asked for', ['--copy-only', '--drop-stale']],
  ]
  test('field cases ' + setup[0], run,
    args: ['--simulate', '--board', 'desktop'] + setup[1] + ['--', field],
    suite: 'seams', timeout: 120)
endforeach

limits = executable('limits', 'limits.c', c_args: sanitized_flag, dependencies: support_dep)
test('limits', run, args: ['--simulate', '--', limits], env: ['PINSHIM_TEST_SIM_ONLY=1'],
  suite: ['seams', 'once'], timeout: 300)
