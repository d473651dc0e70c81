ranges_dep = declare_dependency(include_directories: include_directories('.'),
  link_with: static_library('ranges', 'ranges.c', dependencies: support_dep),
  dependencies: support_dep)
nvmap_options = ['--simulate', '--board', 'nano', '--log', 'info']

test('nvmap swaps', run, suite: ['board', 'kernel'], timeout: 300,
  args: nvmap_options + ['--', executable('nvmap-swaps', 'swaps.c', dependencies: ranges_dep)])

nvmap_module = executable('nvmap-module', '../boards.c', 'buffers.c', 'module.c',
  dependencies: support_dep)
nvmap_strangers = executable('nvmap-strangers', 'buffers.c', 'strangers.c',
  dependencies: ranges_dep)
nvmap_uncached = executable('nvmap-uncached', 'uncached.c', dependencies: ranges_dep)

# These need the kernel module, which only the arm64 guest has.
if meson.is_cross_build()
  test('nvmap module', run, args: nvmap_options + ['--no-shim', '--', nvmap_module],
    suite: 'kernel')
  test('nvmap strangers', run, args: nvmap_options + ['--', nvmap_strangers], suite: 'kernel')
  test('nvmap uncached', run, args: nvmap_options + ['--', nvmap_uncached],
    env: ['PINSHIM_BOARD_UNCACHED=1'], suite: 'kernel')
  # The cases that the imitation passes elsewhere, to show that it is true to a kernel.
  test('nvmap mappings', run, suite: 'kernel',
    args: nvmap_options + ['--no-shim', '--', board_rules, 'mapping*'])
endif
