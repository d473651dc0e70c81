coherence_lib = static_library('coherence', 'buffer.c', 'bystander.c', 'imports.c', 'process.c',
  'work.c', 'writer.c', dependencies: support_dep)

# Name, launcher options, environment, and what the log says about a large private range.
# The first runs with no shim, which checks the tests themselves against the driver.
coherence_setups = [
  ['driver', ['--board', 'desktop', '--no-shim'], [], ''],
  ['native', ['--board', 'orin'], [], ': native'],
  ['merged', ['--board', 'xavier-r32'], [], ': merged'],
  ['chunked', ['--board', 'xavier-4mb'], ['PINSHIM_BOARD_MAX_RANGE=128K'], ': chunked'],
  ['pageable', ['--board', 'orin', '--strategy', 'pageable'], [], ': pageable'],
  ['descriptor', ['--board', 'nano'], [], 'aliased by descriptor'],
  ['mremap', ['--board', 'nano'], ['PINSHIM_BOARD_ALIAS=mremap'], 'aliased by mremap'],
  ['no-route', ['--board', 'tx2'], ['PINSHIM_BOARD_ALIAS=none', 'PINSHIM_BOARD_API=10020'], ': mapped'],
  ['mirror', ['--board', 'desktop', '--strategy', 'mirror'], [], ': mapped'],
]

# Name, sources, launcher options, linker options.
coherence_programs = [
  ['routes', ['routes.c'], ['--log', 'info'], []],
  ['order', ['launches.c', 'waits.c', 'callbacks.c', 'captures.c', 'threads.c'], [], []],
  ['memory', ['access.c', 'kinds.c', 'stale.c'], [], []],
  ['racing', ['racing.c'], [], []],
  ['swap', ['writers.c', 'handlers.c'], [], []],
  ['fork', ['fork.c'], [], []],
  ['model', ['model.c', 'model_steps.c', 'model_work.c'], [], ['-Wl,--wrap=main']],
]

foreach program : coherence_programs
  exe = executable('coherence-' + program[0], program[1],
    link_with: coherence_lib, link_args: program[3], dependencies: support_dep)
  # Under an emulator each of the model's operations takes about 50 ms.
  arguments = program[0] == 'model' and meson.is_cross_build() ? ['200'] : []
  foreach setup : coherence_setups
    suites = ['coherence']
    # These depend on the kernel's own page tables and signals, so CI also boots one for them.
    if ['swap', 'fork', 'model'].contains(program[0]) and setup[0] == 'descriptor'
      suites += ['kernel']
    endif
    # The other setups reach the same code of the shim.
    if ['driver', 'native', 'mremap', 'mirror'].contains(setup[0])
      suites += ['once']
    endif
    test(program[0] + ' ' + setup[0], run,
      args: ['--simulate'] + setup[1] + program[2] + ['--', exe] + arguments,
      env: setup[2] + ['PINSHIM_TEST_DECISION=' + setup[3]], suite: suites, timeout: 300)
  endforeach
endforeach

coherence_sweep = executable('coherence-sweep', 'sweep.c',
  link_with: coherence_lib, dependencies: support_dep)
test('sweep', run, args: ['--simulate', '--board', 'nano', '--', coherence_sweep],
  suite: 'coherence', timeout: 300)

coherence_failures = executable('coherence-failures', 'failures.c', 'saboteur.c',
  link_with: coherence_lib, dependencies: support_dep)
foreach setup : coherence_setups
  if ['merged', 'chunked', 'descriptor', 'mremap', 'no-route'].contains(setup[0])
    # With no route there is no move to fail. A sanitizer makes each of the hundreds of processes
    # five times dearer, so it gets the one setup that tries every strategy in turn.
    test('failures ' + setup[0], run, env: setup[2], timeout: 600,
      args: ['--simulate'] + setup[1] + ['--', coherence_failures] +
        (setup[0] == 'no-route' ? ['-each_move_*'] : []),
      suite: setup[0] == 'chunked' ? ['failures'] : ['failures', 'once'])
  endif
endforeach
