alloc_test_args = []
if get_option('b_sanitize').contains('address') or get_option('b_sanitize').contains('thread')
  alloc_test_args += '-DSANITIZER_OWNS_MALLOC'
endif

alloc_plugin = shared_module('alloc-plugin', 'plugin.c')
alloc_test = executable('alloc-test', 'heap.c', 'fork.c', 'functions.c', 'lifetime.c', 'reentry.c',
  'registration.c', 'settings.c',
  link_with: shared_library('first-handlers', 'first_handlers.c', dependencies: threads),
  c_args: alloc_test_args, dependencies: support_dep, export_dynamic: true)

alloc_sizes = '--same-address=100,256K-1M,16M,40M'
alloc_general = ['-early_*', '-driverless_*', '-every_size_*', '-fork_*', '-many_*', '-stuck_*']

# Name, board, the launcher's options, cases, further suites.
alloc_runs = [
  ['nano', 'nano', [alloc_sizes], alloc_general, []],
  ['desktop', 'desktop', [alloc_sizes], alloc_general, ['once']],
  ['xavier-4mb', 'xavier-4mb', [alloc_sizes], ['registration_*'], ['once']],
  ['xavier-r32', 'xavier-r32', [alloc_sizes], ['registration_*'], ['once']],
  ['orin', 'orin', [alloc_sizes], ['registration_*'], []],
  ['fork', 'nano', [alloc_sizes], ['fork_*'], ['kernel']],
  ['fork-desktop', 'desktop', [alloc_sizes], ['fork_*'], ['once']],
  ['deadline', 'nano', [alloc_sizes], ['stuck_*'], ['once']],
  ['many', 'desktop', [alloc_sizes], ['many_*'], []],
  ['early', 'nano', [alloc_sizes, '--same-address-early'], ['early_*'], []],
  ['every-size', 'nano', ['--same-address=1-1G'], ['every_size_*'], ['once']],
]
foreach board : ['nano', 'xavier-4mb', 'orin']
  alloc_runs += [['preset-' + board, board, ['--preset', 'legion'], ['realm_sequence'], ['once']]]
endforeach

foreach row : alloc_runs
  test('alloc-' + row[0], run,
    args: ['--simulate', '--board', row[1]] + row[2] + ['--', alloc_test] + row[3],
    env: ['PLUGIN=' + alloc_plugin.full_path()], suite: ['alloc'] + row[4], timeout: 120)
endforeach

test('alloc-no-driver', run,
  args: [alloc_sizes, '--same-address-early', '--', alloc_test, 'driverless_*'], suite: 'alloc')
